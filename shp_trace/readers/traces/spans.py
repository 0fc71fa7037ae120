"""A span as it waits for the rest of its trace, which may be in another file."""

from typing import Any

from msgspec import Struct

from shp_trace.core.identity import timestamp
from shp_trace.core.redaction import secrets_in
from shp_trace.readers.decoding import BadLine
from shp_trace.readers.stream import records
from shp_trace.readers.traces import own
from shp_trace.readers.traces.conventions import OTHER, Reading, read_span
from shp_trace.readers.traces.documents import Json, attributes_of, field, hex_id

_ERROR = (2, "2", "STATUS_CODE_ERROR", "ERROR")


class Held(Struct, omit_defaults=True):
    trace: str
    id: str
    parent: str | None
    start_ns: int
    end_ns: int
    reading: Reading
    failed: bool = False
    service: str | None = None
    secrets: list[str] = []
    own: list[Json] | None = None
    """The records of a span that we or ShellPilot wrote."""


def hold(
    span: Json, resource: Json, include_content: bool, find_secrets: bool
) -> tuple[Held, list[tuple[str, str]]]:
    """Keep what matters of a span, and give its problems as code and cause."""
    trace = hex_id(field(span, "traceId", "trace_id"), 32)
    id = hex_id(field(span, "spanId", "span_id"), 16)
    if not trace or not id:
        raise BadLine("bad_span", "a span with no valid trace id or span id")
    try:
        held, problems = _hold(trace, id, span, include_content, find_secrets)
    except (AttributeError, TypeError, ValueError, OverflowError, RecursionError):
        raise BadLine("bad_span", f"span {id} is not laid out as OTLP") from None
    held.service = None if (service := resource.get("service.name")) is None else str(service)
    return held, problems


def _hold(
    trace: str, id: str, span: Json, include_content: bool, find_secrets: bool
) -> tuple[Held, list[tuple[str, str]]]:
    name, attributes = str(span.get("name") or ""), attributes_of(span)
    start = _ns(field(span, "startTimeUnixNano", "start_time_unix_nano"))
    end = _ns(field(span, "endTimeUnixNano", "end_time_unix_nano"))
    parent = hex_id(field(span, "parentSpanId", "parent_span_id"), 16)
    held = Held(trace, id, parent, start or end, end, Reading(OTHER))
    held.failed = (span.get("status") or {}).get("code") in _ERROR
    found: set[str] = set()
    if find_secrets or include_content:
        attributes = secrets_in(attributes, found)
    held.secrets = sorted(found)
    if not own.is_ours(name, attributes):
        held.reading, unknown = read_span(name, attributes, include_content)
        cause = "the usage attribute {} is not one that we know, so it is not counted"
        return held, [("unknown_usage", cause.format(key)) for key in unknown]
    events = [
        (str(e.get("name")), _ns(field(e, "timeUnixNano", "time_unix_nano")), attributes_of(e))
        for e in span.get("events") or ()
    ]
    held.own, problems = [], []
    for type, time_ns, data, envelope in own.recover(name, attributes, events, start, end):
        record = {**envelope, **envelope_of(held, type, time_ns), "data": data}
        kept, faults, _ = records.clean(
            record, include_content, classified=not own.is_shellpilots(name)
        )
        held.own.append(kept)
        problems += faults
    return held, problems


def envelope_of(span: Held, type: str, time_ns: int) -> Json:
    ids = {"traceId": span.trace, "spanId": span.id, "parentSpanId": span.parent}
    return {"type": type, "timestamp": timestamp(time_ns), **ids}


def _ns(given: Any) -> int:
    return min(2**63 - 1, max(0, int(given or 0)))
