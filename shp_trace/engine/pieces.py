"""Cuts reading into pieces, each of which a worker can do alone. Workers load no DuckDB."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from shp_trace.engine.sink import ArrowSink
from shp_trace.readers.protocol import Assembler, Part, Place, Source
from shp_trace.readers.registry import READERS

_PIECE_BYTES = 8 * 2**20
_PIECE_PARTS = 8192

Piece = list[list[Source]]
Parts = list[tuple[Any, ...]]
"""Held parts in the order of their traces: trace, source, position, line, hash and text."""


class Done(NamedTuple):
    batches: list[tuple[str, pa.RecordBatch]]
    passed: Counter[str]
    sources: list[Source]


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
    for group in piece:
        READERS[group[0].format].read(group, sink)
    sink.flush()
    return Done(batches, sink.passed, [source for group in piece for source in group])


def whole_traces(fetch: Callable[[int], Parts]) -> Iterator[Parts]:
    piece: Parts = []
    while block := fetch(_PIECE_PARTS):
        piece += block
        if len(block) == _PIECE_PARTS and piece[0][0] != piece[-1][0]:
            cut = bisect_left(piece, piece[-1][0], key=itemgetter(0))
            yield piece[:cut]
            del piece[:cut]
    yield piece


def assemble_piece(wanted: frozenset[Part], piece: Parts) -> Done:
    batches: list[tuple[str, pa.RecordBatch]] = []
    sink = ArrowSink(wanted, lambda kind, batch: batches.append((kind, batch)))
    reader = next(each for each in READERS.values() if isinstance(each, Assembler))
    for trace_id, rows in groupby(piece, itemgetter(0)):
        parts = [
            (Place(source_id, line, line_hash=line_hash, position=position), part)
            for _, source_id, position, line, line_hash, part in rows
        ]
        sink.trace(trace_id)
        reader.assemble(trace_id, parts, sink)
    sink.flush()
    return Done(batches, sink.passed, [])
