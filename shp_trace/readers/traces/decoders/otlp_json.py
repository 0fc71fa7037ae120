"""Decodes OTLP/JSON: with types where it is written as the standard says, and by hand where not."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from shp_trace.readers.decoding import BadLine, encode, value_of
from shp_trace.readers.traces.decoders import log_events
from shp_trace.readers.traces.span import (
    MISSHAPEN,
    Decoded,
    Events,
    Json,
    Span,
    Unusable,
    has_remote_parent,
    hex_id,
    ids_of,
    ns,
)

_ERROR = (2, "2", "STATUS_CODE_ERROR", "ERROR")
_WRAPPERS = """resourceSpans resource_spans batches scopeSpans scope_spans trace result
    instrumentationLibrarySpans instrumentation_library_spans resourceLogs resource_logs scopeLogs
    scope_logs""".split()
_SCOPES = ("scope", "instrumentationLibrary", "instrumentation_library")
_NOTHING = Raw(b"null")
_MOST_AT_ONCE = 2**24  # Bytes. The spans of a larger request are decoded one by one.
_Item = TypeVar("_Item")


class _Value(Struct, rename="camel", forbid_unknown_fields=True, frozen=True, gc=False):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: Json | None = None


class _Pair(Struct, gc=False):
    key: str
    value: _Value = _Value()


class _Status(Struct, frozen=True, gc=False):
    code: int | str = 0
    message: str = ""


class _Span(Struct, rename="camel", gc=False):
    trace_id: str
    span_id: str
    start_time_unix_nano: int
    parent_span_id: str = ""
    name: str = ""
    end_time_unix_nano: int = 0
    attributes: tuple[_Pair, ...] = ()
    status: _Status = _Status()
    events: Raw = _NOTHING
    kind: int | str = 0
    flags: int = 0

    def decode_events(self) -> Events:
        return _events_of(value_of(self.events))


class _Scope(Struct, frozen=True, gc=False):
    name: str = ""


class _ScopeSpans(Struct, Generic[_Item], gc=False):
    spans: list[_Item]
    scope: _Scope = _Scope()


class _ResourceSpans(Struct, Generic[_Item], rename="camel", gc=False):
    scope_spans: list[_ScopeSpans[_Item]]
    resource: Raw = _NOTHING


class _Request(Struct, Generic[_Item], rename="camel", forbid_unknown_fields=True, gc=False):
    resource_spans: list[_ResourceSpans[_Item]]


_decode_whole = msgspec.json.Decoder(_Request[_Span], strict=False).decode
_decode_outline = msgspec.json.Decoder(_Request[Raw]).decode
_decode_span = msgspec.json.Decoder(_Span, strict=False).decode


def in_request(text: bytes) -> Iterator[Decoded] | None:
    """Give the spans of one plain request, or None if the text is anything else."""
    if len(text) < _MOST_AT_ONCE:
        try:
            return _spans_in(_decode_whole(text), text)
        except (ValueError, RecursionError):
            pass
    try:
        return _spans_in(_decode_outline(text), text)
    except (ValueError, RecursionError):
        return None


def _spans_in(request: _Request[Any], text: bytes) -> Iterator[Decoded]:
    written: list[Raw] = []

    def raw(nth: int) -> Raw:
        if not written:
            for resource in _decode_outline(text).resource_spans:
                written.extend(span for scoped in resource.scope_spans for span in scoped.spans)
        return written[nth]

    def compact(nth: int) -> bytes:
        return msgspec.json.format(bytes(raw(nth)), indent=-1)

    nth = 0
    for resource in request.resource_spans:
        service = _service_in(bytes(resource.resource))
        for scoped in resource.scope_spans:
            scope = scoped.scope.name
            for item in scoped.spans:
                try:
                    given = item if type(item) is _Span else _decode_span(item)
                    span: Decoded = _typed_span(given, scope, service, partial(compact, nth))
                except (BadLine, *MISSHAPEN):
                    span = _loose(_span_of, value_of(raw(nth)), scope, service)
                nth += 1
                yield span


def _typed_span(given: _Span, scope: str, service: str | None, text: Callable[[], bytes]) -> Span:
    trace, id, parent = ids_of(given.trace_id, given.span_id, given.parent_span_id)
    return Span(
        trace,
        id,
        parent,
        given.name,
        ns(given.start_time_unix_nano),
        ns(given.end_time_unix_nano),
        {
            pair.key: pair.value.string_value or pair.value.int_value or _plain(pair.value)
            for pair in given.attributes
        },
        given.status.message if given.status.code in _ERROR else None,
        scope,
        service,
        given.decode_events,
        text,
        has_remote_parent(given.kind, given.flags),
    )


def _plain(value: _Value) -> Any:
    if value.int_value is not None:
        return value.int_value
    if value.array_value is not None:
        return [_value(item) for item in value.array_value.get("values") or ()]
    if value.double_value is not None:
        return value.double_value
    return value.string_value if value.bool_value is None else value.bool_value


@lru_cache(256)
def _service_in(resource: bytes) -> str | None:
    return _service_of(value_of(Raw(resource)))


def in_any_wrapping(document: Json) -> Iterator[Decoded]:
    """Take older and other spellings too, such as Tempo's, and log records."""
    waiting: list[tuple[Any, str | None]] = [(document, None)]
    while waiting:
        value, service = waiting.pop()
        if isinstance(value, list):
            waiting += ((item, service) for item in reversed(value))
        elif isinstance(value, dict):
            service = _service_of(value["resource"]) if "resource" in value else service
            scope: Json = next(
                (value[key] for key in _SCOPES if isinstance(value.get(key), dict)), {}
            )
            for name, decode in (
                ("spans", _span_of),
                ("logRecords", _event),
                ("log_records", _event),
            ):
                for each in value[name] if isinstance(value.get(name), list) else ():
                    yield _loose(decode, each, str(scope.get("name") or ""), service)
            waiting += ((value[name], service) for name in _WRAPPERS if name in value)


def _loose(decode: Any, given: Any, scope: str, service: str | None) -> Decoded:
    try:
        found: Decoded = decode(given, scope, service)
    except BadLine as fault:
        return Unusable(fault.args[0], fault.args[1], encode(given))
    except MISSHAPEN:
        id = isinstance(given, dict) and hex_id(_field(given, "spanId", "span_id"), 16)
        cause = f"{f'span {id}' if id else 'a record'} is not laid out as OTLP"
        return Unusable("bad_span", cause, encode(given))
    return found


def _span_of(given: Json, scope: str, service: str | None) -> Span:
    ids = _field(given, "traceId", "trace_id"), _field(given, "spanId", "span_id")
    status = given.get("status") or {}
    return Span(
        *ids_of(*ids, _field(given, "parentSpanId", "parent_span_id")),
        str(given.get("name") or ""),
        ns(_field(given, "startTimeUnixNano", "start_time_unix_nano")),
        ns(_field(given, "endTimeUnixNano", "end_time_unix_nano")),
        attributes_in(given.get("attributes")),
        str(status.get("message") or "") if status.get("code") in _ERROR else None,
        scope,
        service,
        partial(_events_of, given.get("events")),
        partial(encode, given),
        has_remote_parent(given.get("kind"), given.get("flags")),
    )


def _event(given: Json, scope: str, service: str | None) -> Decoded:
    time = ns(_field(given, "timeUnixNano", "time_unix_nano"))
    record = log_events.Record(
        hex_id(_field(given, "traceId", "trace_id"), 32),
        hex_id(_field(given, "spanId", "span_id"), 16),
        time or ns(_field(given, "observedTimeUnixNano", "observed_time_unix_nano")),
        (_value(given.get("body")), _field(given, "eventName", "event_name")),
        attributes_in(given.get("attributes")),
    )
    return log_events.span_of(record, scope, service)


def _events_of(events: Any) -> Events:
    return [
        (
            str(each.get("name")),
            ns(_field(each, "timeUnixNano", "time_unix_nano")),
            attributes_in(each.get("attributes")),
        )
        for each in events or ()
    ]


def _service_of(resource: Any) -> str | None:
    with suppress(*MISSHAPEN):
        if (service := attributes_in(resource.get("attributes")).get("service.name")) is not None:
            return str(service)
    return None


def _field(message: Json, name: str, other_name: str) -> Any:
    return message.get(name, message.get(other_name))


def attributes_in(listed: Any) -> Json:
    if isinstance(listed, dict):
        listed = [listed]  # ShellPilot writes a list of one as that one.
    return {str(pair["key"]): _value(pair.get("value")) for pair in listed or () if "key" in pair}


def _value(wrapped: Any) -> Any:
    if not isinstance(wrapped, dict):
        return wrapped
    for kind, value in wrapped.items():
        if kind in ("intValue", "int_value") and isinstance(value, str):
            with suppress(ValueError):
                return int(value)
        if kind in ("arrayValue", "array_value"):
            return [_value(item) for item in value.get("values") or ()]
        if kind in ("kvlistValue", "kvlist_value"):
            return attributes_in(value.get("values"))
        return value
    return None
