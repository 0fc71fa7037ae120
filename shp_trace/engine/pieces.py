"""Cuts reading into pieces, each of which a worker can do alone. Workers load no DuckDB."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from shp_trace.engine.sink import ArrowSink
from shp_trace.readers.protocol import Part, Source
from shp_trace.readers.registry import WHOLE

_PIECE_BYTES = 8 * 2**20
# What readers put off is done after so much input, while that is still in the processor's cache.
_ROUND_BYTES = 2**19

Piece = list[list[Source]]


class Done(NamedTuple):
    batches: list[tuple[str, pa.RecordBatch]]
    passed: Counter[str]
    measures: list[tuple[int, int, int, str | None]]
    """Each source's id, size, lines and hash, since a worker has only a copy of it."""


def pieces_of(sources: Iterable[Source]) -> Iterator[Piece]:
    """Give whole groups, a few at a time."""
    groups = defaultdict(list)
    for source in sources:
        groups[source.format, source.group or source.source_id].append(source)
    piece, size = [], 0
    for group in groups.values():
        piece.append(group)
        size += sum(source.stored for source in group)
        if size >= _PIECE_BYTES:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def read_piece(wanted: frozenset[Part], piece: Piece) -> Done:
    batches: list[tuple[str, pa.RecordBatch]] = []
    sink = ArrowSink(wanted, lambda kind, batch: batches.append((kind, batch)))
    held = 0
    for group in piece:
        WHOLE[group[0].format].read(group, sink)
        held += sum(source.stored for source in group)
        if held >= _ROUND_BYTES:
            sink.catch_up()
            held = 0
    sink.flush()
    measures = [(s.source_id, s.size, s.lines, s.sha256) for group in piece for s in group]
    return Done(batches, sink.passed, measures)
