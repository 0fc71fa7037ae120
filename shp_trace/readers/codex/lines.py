"""The parts of a rollout's line that we read. Long text, and what varies in shape, stays raw."""

from typing import Any

from msgspec import Raw, Struct

from shp_trace.readers.decoding import LineDecoder

_NULL = Raw(b"null")


class Total(Struct, gc=False, frozen=True):
    """A running total."""

    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0
    reasoning_output_tokens: int = 0


class Info(Struct, gc=False):
    total_token_usage: Total | None = None
    last_token_usage: dict[str, Any] | None = None


class Item(Struct, gc=False):
    """Something that happened within a turn."""

    type: str | None = None
    id: Any = None
    kind: Any = None
    tool: Any = None
    server: Any = None
    status: Any = None
    source: Any = None
    exit_code: Any = None
    agent_thread_id: str | None = None
    agent_path: str | None = None
    receiver_thread_ids: list[str] | None = None
    agents_states: Any = None
    cwd: Any = None
    command: Raw = _NULL
    parsed_cmd: Raw = _NULL
    changes: Raw = _NULL
    content: Raw = _NULL


class Payload(Struct, gc=False):
    type: str | None = None
    turn_id: str | None = None
    thread_id: str | None = None
    response_id: str | None = None
    model: Any = None
    role: Any = None
    usage: dict[str, Any] | None = None
    thread_token_usage: Total | None = None
    info: Info | None = None
    item: Item | None = None
    call_id: str | None = None
    name: Any = None
    namespace: Any = None
    arguments: Raw = _NULL
    input: Raw = _NULL
    action: Raw = _NULL
    output: Raw = _NULL
    message: Raw = _NULL


class Line(Struct, gc=False):
    type: str | None = None
    timestamp: Any = None
    ordinal: int | None = None
    payload: Payload | None = None


decode_line = LineDecoder(Line, "a rollout's line")
