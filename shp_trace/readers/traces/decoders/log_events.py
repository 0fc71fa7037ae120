"""Makes a span of each of Claude Code's and Gemini CLI's log events that tells of their work."""

import re
from functools import partial
from typing import Any, NamedTuple

from shp_trace.core.identity import conversation_trace_id, derived_id
from shp_trace.readers.decoding import encode, time_ns
from shp_trace.readers.traces.dialects import gemini_cli
from shp_trace.readers.traces.dialects.claude_code import EVENT_PREFIX
from shp_trace.readers.traces.span import Decoded, Json, Span, Unusable

_PROGRAM = "claude_code."
_READ = ("api_request", "api_error", "tool_decision", "tool_result", "subagent_completed")
_COUNT = re.compile(r"(?:^|[._])(?:input|output|prompt|completion)_?token(?:s|_count)$", re.I)
_IDENTITY = "event.sequence request_id model input_tokens output_tokens tool_name agent_id".split()
_OF_GEMINI = (gemini_cli.EVENT_PREFIX, "gen_ai.")
_GEMINI_IDENTITY = "model duration_ms input_token_count output_token_count".split()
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
    if scope == gemini_cli.SCOPE and str(given.get("event.name")).startswith(_OF_GEMINI):
        return _of_gemini(record, service)
    event = _event_of(record, scope)
    if event not in _READ:
        if event is None and any(map(_COUNT.search, given)):
            cause = "token counts in a log record of a kind that we do not read"
            return Unusable("unknown_usage", cause, encode(record))
        return Unusable()
    use = given.get("tool_use_id") if event.startswith("tool_") else None
    # A record that was sent twice gets one id, and so do a tool call's two events.
    key = use or _key(record, event, _IDENTITY)
    return _span(record, EVENT_PREFIX + event, key, scope, service)


def _of_gemini(record: Record, service: str | None) -> Decoded:
    """Its other events with counts, such as those of the GenAI conventions, repeat these."""
    name = record.attributes["event.name"]
    if name == "gemini_cli.api_response":
        # Few of these name a span, so all pair off with their spans by tokens and time.
        record = record._replace(trace=None)
    elif name != "gemini_cli.api_error":
        return Unusable()
    key = _key(record, name, _GEMINI_IDENTITY)
    return _span(record, name, key, f"{gemini_cli.SCOPE}.events", service)


def _key(record: Record, event: str, names: list[str]) -> str:
    told = sorted((name, str(record.attributes.get(name))) for name in names)
    return encode([_end_ns(record), event, told]).decode()


def _end_ns(record: Record) -> int:
    return record.time_ns or time_ns(record.attributes.get("event.timestamp")) or 0


def _span(record: Record, name: str, key: str, scope: str, service: str | None) -> Span:
    given, end = record.attributes, _end_ns(record)
    # With tracing on, an event joins the spans that tell of the same. Else it joins the transcript.
    trace = record.trace or conversation_trace_id(str(given.get("session.id")))
    return Span(
        trace,
        derived_id(f"{trace}:{key}"),
        record.span if record.trace else None,
        name,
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
