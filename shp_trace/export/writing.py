"""Writes spans to a file as OTLP requests of bounded size."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from shp_trace.engine.model import Model
from shp_trace.export.spans import encoded_spans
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
    threads: int = 1,
) -> int:
    """Write every span, and give their number."""
    batches = encoded_spans(model, mapping, encoding, include_content, threads=threads)
    requests = chain.from_iterable(_requests(encoding, each.encoded) for each in batches)
    first = list(islice(requests, 2)) or [([encoding.request([])], 0)]
    # One request alone is a plain document, which any OTLP decoder takes as it is.
    plain = len(first) == 1 and isinstance(encoding, Protobuf)
    written = 0
    for parts, spans in chain(first, requests):
        before, after = encoding.around_request(sum(map(len, parts)))
        out.writelines(parts if plain else [before, *parts, after])
        advance(spans)
        written += spans
    return written


def _requests(encoding: Encoding, spans: pa.Array) -> Iterator[tuple[list[bytes], int]]:
    """Give the parts of each request, and its number of spans."""
    gap, room = len(encoding.separator), MAX_REQUEST_BYTES - encoding.overhead
    starts = [0, *pc.cumulative_sum(pc.binary_length(spans)).to_pylist()]
    joined, first = spans.buffers()[-1], 0
    while first < len(spans):
        following = max(first + 1, bisect_right(starts, starts[first] + room) - 1)
        text = joined[starts[first] : starts[following] - gap]
        before, after = encoding.around_spans(len(text))
        yield [before, text, after], following - first
        first = following
