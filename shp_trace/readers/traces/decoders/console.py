"""Decodes what the Python SDK's `ConsoleSpanExporter` prints, among whatever else was printed."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from shp_trace.readers.decoding import BadLine, encode, time_ns
from shp_trace.readers.lines import MAX_LINE_BYTES, numbered_lines
from shp_trace.readers.protocol import Document, Source
from shp_trace.readers.traces.span import (
    Decoded,
    Json,
    Numbered,
    Span,
    Unusable,
    has_remote_parent,
    ids_of,
)


class _Context(Struct, gc=False):
    trace_id: str
    span_id: str


class _Status(Struct, gc=False):
    status_code: str = ""
    description: str | None = None


class _Named(Struct, gc=False):
    """An event, a resource or a scope."""

    name: str = ""
    timestamp: str | None = None
    attributes: Json | None = None


class _Span(Struct, gc=False):
    context: _Context
    name: str = ""
    kind: Any = None
    parent_id: str | None = None
    start_time: str | None = None
    end_time: str | None = None
    status: _Status = msgspec.field(default_factory=_Status)
    attributes: Json | None = None
    events: list[_Named] = []
    resource: _Named = msgspec.field(default_factory=_Named)
    instrumentation_scope: _Named | None = None


def documents_in(source: Source) -> Iterator[Document]:
    for number, text in _printed_objects(source):
        # The exporters of logs and metrics print objects too.
        if b'"context"' in text and (b'"trace_id"' in text or b'"span_id"' in text):
            yield Document(number, text, _in_object)


def _in_object(line: int, text: bytes) -> Numbered:
    try:
        yield line, span_of(json.loads(text))
    except (ValueError, RecursionError):
        cause = "a printed span that is torn, or has other output inside it"
        yield line, Unusable("bad_json", cause, text)


def _printed_objects(source: Source) -> Iterator[tuple[int, bytes]]:
    """An object is one line, or runs from a lone opening brace to a lone closing one."""
    first, size, held = 0, 0, list[bytes]()
    for number, line in numbered_lines(source.path, source.file, source.seen):
        line = line.rstrip()
        # What was printed before a span may have no line end.
        opens = line.endswith(b"{") and not line.lstrip().startswith(b'"') and line.strip() != b"{"
        if opens or line == b"{" or (not held and line.strip() == b"{"):
            yield first, b"".join(held)
            first, size, held = number, 0, [b"{"]
        elif held:
            held.append(line)
            size += len(line)
            if line == b"}" or size > MAX_LINE_BYTES:
                yield first, b"".join(held)
                held = []
        elif line.startswith(b"{"):
            yield number, line
        elif line.lstrip().startswith(b'"parent_id":'):
            yield number, b'"context" "span_id"' + line  # The beginning of this span is lost.
    yield first, b"".join(held)


def span_of(value: Any) -> Decoded:
    try:
        given = msgspec.convert(value, _Span)
        ids = given.context.trace_id, given.context.span_id, given.parent_id or ""
        trace, id, parent = ids_of(*(each.removeprefix("0x") for each in ids))
    except (ValueError, BadLine):
        return Unusable("bad_span", "not laid out as the console exporter's spans", encode(value))
    service = (given.resource.attributes or {}).get("service.name")
    return Span(
        trace,
        id,
        parent,
        given.name,
        time_ns(given.start_time) or 0,
        time_ns(given.end_time) or 0,
        given.attributes or {},
        (given.status.description or "") if given.status.status_code == "ERROR" else None,
        given.instrumentation_scope.name if given.instrumentation_scope else "",
        None if service is None else str(service),
        lambda: [(e.name, time_ns(e.timestamp) or 0, e.attributes or {}) for e in given.events],
        partial(encode, value),
        has_remote_parent(given.kind),
    )
