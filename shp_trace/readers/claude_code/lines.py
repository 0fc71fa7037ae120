"""The parts of a transcript's line that we read. Long text stays undecoded."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from shp_trace.readers.decoding import LineDecoder
from shp_trace.readers.protocol import Place

MAIN = ""
_NULL = Raw(b"null")
_LATEST = 2**63


class Spot(Place):
    """A place, with the agent's thread and the file that it is in."""

    thread: str = MAIN
    path: str = ""

    @property
    def rank(self) -> tuple[bool, int, str]:
        # Copies of the main thread's lines turn up in side threads.
        return self.thread != MAIN, self.time_ns or _LATEST, self.thread


class Block(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    name: str | None = None
    tool_use_id: str | None = None
    is_error: bool | None = None
    input: Raw = _NULL
    text: Raw = _NULL
    content: Raw = _NULL


class Message(Struct, gc=False):
    model: str | None = None
    id: str | None = None
    content: list[Block | str] | str | None = None
    stop_reason: str | None = None
    usage: Raw = _NULL


class Line(Struct, rename="camel", gc=False):
    # In the order in which they are written, since each is sought from the one before.
    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    message: Message | str | None = None
    request_id: str | None = None
    type: str | None = None
    subtype: Any = None
    uuid: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    session_id: str | None = None
    content: Raw = _NULL
    data: Raw = _NULL
    forked_from: Raw = Raw()
    tool_use_result: Raw = _NULL
    tool_denial_kind: str | None = None
    tool_call_ended: Any = None
    tool_limits: Raw = Raw()
    permission_decision: Raw = _NULL
    api_error_status: Any = None
    api_error_type: Any = None
    custom_title: Any = None
    ai_title: Any = None
    summary: Any = None
    leaf_uuid: Any = None
    parent_tool_use_id: str | None = msgspec.field(default=None, name="parentToolUseID")


class Link(Struct, rename="camel"):
    """What a sidecar, a progress line or a spawn's result says about a child."""

    agent_id: str | None = None
    agent_type: str | None = None
    description: str | None = None
    parent_agent_id: str | None = None
    tool_use_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    status: str | None = None


decode_line = LineDecoder(Line, "a transcript's line")
_decode_link = msgspec.json.Decoder(Link).decode


def link_in(raw: Raw | bytes) -> Link:
    try:
        return _decode_link(raw)
    except (ValueError, RecursionError):
        return Link()
