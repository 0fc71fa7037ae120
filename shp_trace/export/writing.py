"""Writes spans to a file as OTLP requests of bounded size."""

from collections.abc import Callable
from functools import partial
from itertools import chain, islice
from typing import BinaryIO

from shp_trace.core.workers import mapped
from shp_trace.engine.model import Model
from shp_trace.export.spans import pieces_of, spans_in
from shp_trace.otel.encoding import Encoding, Json, Protobuf
from shp_trace.otel.mappings import Mapping

MAX_REQUEST_BYTES = 4 * 10**6  # Under the 4 MiB that gRPC receivers take by default.


def encoding_for(mapping: Mapping, service_name: str | None, *, protobuf: bool) -> Encoding:
    kind = Protobuf if protobuf else Json
    return kind(mapping.resource(service_name), mapping.scope, mapping.version)


def write_spans(
    model: Model,
    mapping: Mapping,
    encoding: Encoding,
    out: BinaryIO,
    include_content: bool = False,
    advance: Callable[[int], None] = lambda spans: None,
    workers: int = 1,
) -> int:
    """Write every span, and give their number."""
    encode = partial(_requests, mapping, encoding, include_content)
    requests = chain.from_iterable(mapped(encode, pieces_of(model, mapping.grouping), workers))
    first = list(islice(requests, 2)) or [(encoding.request([]), 0)]
    # One request alone is a plain document, which any OTLP decoder takes as it is.
    plain = len(first) == 1 and isinstance(encoding, Protobuf)
    written = 0
    for request, spans in chain(first, requests):
        out.write(request if plain else encoding.frame(request))
        advance(spans)
        written += spans
    return written


def _requests(
    mapping: Mapping, encoding: Encoding, include_content: bool, piece: str
) -> list[tuple[bytes, int]]:
    """Give each request with its number of spans."""
    batches: list[list[bytes]] = []
    room = 0
    for each in spans_in(piece):
        span = encoding.span(each.ids, mapping.to_span(each.records, each.facts, include_content))
        if len(span) >= room:
            batches.append([])
            room = MAX_REQUEST_BYTES - encoding.overhead
        batches[-1].append(span)
        room -= len(span) + 1
    return [(encoding.request(batch), len(batch)) for batch in batches]
