"""Decodes a trace as Jaeger's query API gives it, and as its UI downloads it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct, field

from shp_trace.core import attributes as ours
from shp_trace.readers.decoding import BadLine, encode
from shp_trace.readers.traces.span import (
    MISSHAPEN,
    Decoded,
    Json,
    Span,
    Unusable,
    has_remote_parent,
    ids_of,
    ns,
)

# Jaeger has no lists, and holds one as JSON text.
_LISTS = {ours.RECORD_TYPES, *ours.LISTS, *ours.SINGLETONS}


class _Tag(Struct, gc=False):
    key: str
    value: Any = None


class _Reference(Struct, gc=False):
    type: str = field(name="refType")
    trace: str = field(name="traceID")
    span: str = field(name="spanID")


class _Log(Struct, gc=False):
    timestamp: int = 0
    fields: list[_Tag] | None = None


class _Span(Struct, rename="camel", gc=False):
    trace: str = field(name="traceID")
    id: str = field(name="spanID")
    operation_name: str = ""
    start_time: int = 0
    duration: int = 0
    references: list[_Reference] | None = None
    parent: str | None = field(default=None, name="parentSpanID")
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None
    process_id: str = field(default="", name="processID")
    process: Json | None = None


def is_trace(value: Json) -> bool:
    return isinstance(value.get("spans"), list) and ("traceID" in value or "processes" in value)


def spans_of(trace: Json) -> Iterator[Decoded]:
    for value in trace["spans"]:
        try:
            yield _span(value, trace.get("processes") or {})
        except (BadLine, *MISSHAPEN):
            yield Unusable("bad_span", "not laid out as Jaeger's spans", encode(value))


def _span(value: Any, processes: Json) -> Span:
    given = msgspec.convert(value, _Span, strict=False)
    # A span's links are references too, of the type FOLLOWS_FROM.
    parents = (r.span for r in given.references or () if r.type == "CHILD_OF")
    tags = _attributes(given.tags)
    failed = tags.get("otel.status_code") == "ERROR" or tags.get("error") in (True, "true")
    service = (given.process or processes.get(given.process_id) or {}).get("serviceName")
    logs = [(ns(log.timestamp * 1000), _attributes(log.fields)) for log in given.logs or ()]
    return Span(
        *ids_of(given.trace, given.id, next(parents, given.parent)),
        given.operation_name,
        ns(given.start_time * 1000),
        ns((given.start_time + given.duration) * 1000),
        tags,
        str(tags.get("otel.status_description", "")) if failed else None,
        str(tags.get("otel.scope.name") or tags.get("otel.library.name") or ""),
        None if service is None else str(service),
        lambda: [(str(fields.get("event")), time, fields) for time, fields in logs],
        partial(encode, value),
        has_remote_parent(tags.get("span.kind")),
    )


def _attributes(tags: list[_Tag] | None) -> Json:
    attributes = {tag.key: tag.value for tag in tags or ()}
    for key in attributes.keys() & _LISTS:
        with suppress(TypeError, ValueError):
            attributes[key] = json.loads(attributes[key])
    return attributes
