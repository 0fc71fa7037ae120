"""The parts of a transcript's line that we read. Long text stays undecoded."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from shp_trace.readers.decoding import line_decoder

_NULL = Raw(b"null")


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
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: dict[str, Any] | None = None
    content: list[Block | str] | str | None = None


class Line(Struct, rename="camel", gc=False):
    type: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    request_id: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    message: Message | str | None = None
    content: Raw = _NULL
    data: Raw = _NULL
    forked_from: Raw = _NULL
    tool_use_result: Raw = _NULL
    tool_denial_kind: str | None = None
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


decode_line = line_decoder(Line, "a transcript's line")


def link_in(raw: Raw | bytes) -> Link:
    try:
        return msgspec.json.decode(raw, type=Link)
    except (ValueError, RecursionError):
        return Link()
