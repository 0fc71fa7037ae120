"""The parts of a printed line that we read."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from shp_trace.core.usage.reading import Count
from shp_trace.readers.claude_code.lines import Block
from shp_trace.readers.decoding import LineDecoder

_NULL = Raw(b"null")
_Usd = Annotated[float, Meta(ge=0, lt=10**8)] | None


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: dict[str, Any] | None = None
    content: list[Block | str] | str | None = None


class ModelUsage(Struct, rename="camel", gc=False):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    web_search_requests: Any = None
    cost_usd: _Usd = field(default=None, name="costUSD")


class Denial(Struct, gc=False):
    tool_name: str | None = None
    tool_use_id: str | None = None
    tool_input: Raw = _NULL


class Line(Struct, gc=False):
    type: str | None = None
    subtype: str | None = None
    session_id: str | None = None
    uuid: str | None = None
    timestamp: Any = None
    written_at: Any = None
    parent_tool_use_id: str | None = None
    agent_id: str | None = None
    request_id: str | None = None
    message: Message | str | None = None
    api_error_status: Any = None
    api_error_type: Any = None
    tool_result_meta: Any = None
    # Of system lines.
    cwd: str | None = None
    task_id: str | None = None
    tool_use_id: str | None = None
    tool_name: str | None = None
    status: Any = None
    decision_reason_type: Any = None
    error_status: Any = None
    # Of a result.
    result_index: Any = None
    subagent_stats: Any = None
    usage: dict[str, Any] | None = None
    total_cost_usd: _Usd = None
    model_usage: dict[str, ModelUsage] | None = field(default=None, name="modelUsage")
    model_usage_since_last_result: dict[str, ModelUsage] | None = None
    permission_denials: list[Denial] | None = None


decode_line = LineDecoder(Line, "a line of Claude Code's output")
