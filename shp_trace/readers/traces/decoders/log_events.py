"""Makes a span of each of Claude Code's log events that tells of a call or of a sub-agent."""

import re
from functools import partial
from typing import Any, NamedTuple

from shp_trace.core.identity import conversation_trace_id, derived_id
from shp_trace.readers.decoding import encode, time_ns
from shp_trace.readers.traces.dialects.claude_code import EVENT_PREFIX
from shp_trace.readers.traces.span import Decoded, Json, Span, Unusable

_PROGRAM = "claude_code."
_READ = ("api_request", "api_error", "tool_decision", "tool_result", "subagent_completed")
_COUNT = re.compile(r"(?:^|[._])(?:input|output|prompt|completion)_?token(?:s|_count)$", re.I)
_IDENTITY = "event.sequence request_id model input_tokens output_tokens tool_name agent_id".split()
_DAY_MS = 86_400_000


class Record(NamedTuple):
    trace: str | None
    span: str | None
    time_ns: int
    names: tuple[Any, ...]
    """Its body and its event name."""
    attributes: Json


def span_of(record: Record, scope: str, service: str | None) -> Decoded:
    given = record.attributes
    event = _event_of(record, scope)
    if event not in _READ:
        if event is None and any(map(_COUNT.search, given)):
            cause = "token counts in a log record of a kind that we do not read"
            return Unusable("unknown_usage", cause, encode(record))
        return Unusable()
    end = record.time_ns or time_ns(given.get("event.timestamp")) or 0
    # With tracing on, an event joins the spans that tell of the same. Else it joins the transcript.
    trace = record.trace or conversation_trace_id(str(given.get("session.id")))
    use = given.get("tool_use_id") if event.startswith("tool_") else None
    # A record that was sent twice gets one id, and so do a tool call's two events.
    key = use or encode([end, event, sorted((k, str(given.get(k))) for k in _IDENTITY)]).decode()
    return Span(
        trace,
        derived_id(f"{trace}:{key}"),
        record.span if record.trace else None,
        EVENT_PREFIX + event,
        max(0, end - _duration_ns(given.get("duration_ms"))),
        end,
        given,
        None,
        scope,
        service,
        list,
        partial(encode, record),
    )


def _event_of(record: Record, scope: str) -> str | None:
    named = record.attributes.get("event.name")
    for name in (*record.names, named):
        if isinstance(name, str) and name.startswith(_PROGRAM):
            return name.removeprefix(_PROGRAM)
    return str(named) if named and "claude_code" in scope else None


def _duration_ns(given: Any) -> int:
    try:
        return int(float(given) * 10**6) if 0 <= float(given) < _DAY_MS else 0
    except (TypeError, ValueError, OverflowError):
        return 0
