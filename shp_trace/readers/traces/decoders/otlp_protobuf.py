"""Decodes one OTLP request in protobuf, of traces or of logs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1 import trace_pb2

from shp_trace.readers.decoding import BadLine
from shp_trace.readers.traces.decoders import log_events
from shp_trace.readers.traces.span import (
    Decoded,
    Json,
    Span,
    Unusable,
    has_remote_parent,
    hex_id,
    ids_of,
    ns,
)


def in_request(message: bytes) -> Iterator[Decoded]:
    """Nothing names a request's kind. But a span's first field is an id, and a log's a time."""
    traces = None
    with suppress(DecodeError):
        traces = trace_pb2.TracesData.FromString(message)
        scopes = (scope for each in traces.resource_spans for scope in each.scope_spans)
        if any(len(span.trace_id) == 16 for scope in scopes for span in scope.spans):
            return _spans(traces)
    with suppress(DecodeError):
        logs = LogsData.FromString(message)
        scoped = (scope for each in logs.resource_logs for scope in each.scope_logs)
        if any(
            r.time_unix_nano or r.observed_time_unix_nano for s in scoped for r in s.log_records
        ):
            return _events(logs)
    if traces is None:
        return iter([Unusable("bad_protobuf", "a torn OTLP request", message)])
    return _spans(traces)


def _spans(traces: trace_pb2.TracesData) -> Iterator[Decoded]:
    for resource in traces.resource_spans:
        service = _service(resource.resource.attributes)
        for scoped in resource.scope_spans:
            scope = scoped.scope.name
            for span in scoped.spans:
                yield _span(span, scope, service)


def _span(given: trace_pb2.Span, scope: str, service: str | None) -> Decoded:
    try:
        ids = ids_of(given.trace_id.hex(), given.span_id.hex(), given.parent_span_id.hex())
    except BadLine as fault:
        return Unusable(fault.args[0], fault.args[1], given.SerializeToString())
    status = given.status
    return Span(
        *ids,
        given.name,
        ns(given.start_time_unix_nano),
        ns(given.end_time_unix_nano),
        _attributes(given.attributes),
        status.message if status.code == trace_pb2.Status.STATUS_CODE_ERROR else None,
        scope,
        service,
        lambda: [(e.name, ns(e.time_unix_nano), _attributes(e.attributes)) for e in given.events],
        given.SerializeToString,
        has_remote_parent(given.kind, given.flags),
    )


def _events(logs: LogsData) -> Iterator[Decoded]:
    for resource in logs.resource_logs:
        service = _service(resource.resource.attributes)
        for scoped in resource.scope_logs:
            for given in scoped.log_records:
                record = log_events.Record(
                    hex_id(given.trace_id.hex(), 32),
                    hex_id(given.span_id.hex(), 16),
                    ns(given.time_unix_nano or given.observed_time_unix_nano),
                    (given.body.string_value, given.event_name),
                    _attributes(given.attributes),
                )
                yield log_events.span_of(record, scoped.scope.name, service)


def _service(pairs: Iterable[KeyValue]) -> str | None:
    return next((str(_value(pair.value)) for pair in pairs if pair.key == "service.name"), None)


def _attributes(pairs: Iterable[KeyValue]) -> Json:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return list(map(_value, value.array_value.values))
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return None if kind in (None, "bytes_value") else getattr(value, str(kind))
