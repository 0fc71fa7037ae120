"""Loads scattered traces: each as a piece of its files shows it, and again if that was not all."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter

import pyarrow as pa

from shp_trace.core.progress import Progress
from shp_trace.core.workers import mapped
from shp_trace.engine.batches import EVENTS_PER_PART, POSITION_BITS
from shp_trace.engine.loader import Loader
from shp_trace.engine.scattered import Piece, Rows, assemble_held, read_piece
from shp_trace.engine.sink import ArrowSink
from shp_trace.readers.protocol import Place, Sink, Source
from shp_trace.readers.registry import assembler

_PIECE_BYTES = 4 * 2**20
_PIECE_PARTS = 8192
# For each kind of batch, the column that goes by a part's position, and by how much.
_NUMBERED = {
    "held": ("position", 1),
    "records": ("position", EVENTS_PER_PART),
    "events": ("event_id", EVENTS_PER_PART),
}
_TAKE_BACK = f"""
    CREATE TABLE unassembled AS SELECT trace_id
    FROM (SELECT trace_id, count(*) AS parts FROM {{0}} GROUP BY ALL)
    ANTI JOIN told_traces USING (trace_id, parts);
    DELETE FROM read_problems WHERE trace_id IN (FROM unassembled);
    DELETE FROM loaded WHERE event_id - event_id % {EVENTS_PER_PART} IN (
        SELECT (source_id::BIGINT << {POSITION_BITS}) + position * {EVENTS_PER_PART}
        FROM held_spans SEMI JOIN unassembled USING (trace_id))"""


def read_parts(sources: list[Source], loader: Loader, workers: int, progress: Progress) -> None:
    sink = ArrowSink(loader.wanted, loader.add)
    earlier: Counter[int] = Counter()
    reported: set[tuple[int, str]] = set()
    pieces = _pieces(sources, sink, progress)
    for done in mapped(partial(read_piece, loader.wanted), pieces, workers):
        for id, fault in done.faults:
            if not (fault.once and (id, fault.cause) in reported):
                reported.add((id, fault.cause))
                at = Place(id, fault.line, line_hash=fault.line_hash)
                sink.problem(at, fault.code, fault.cause, skipped=fault.skipped)
        offset = earlier[next(iter(done.parts))]
        earlier.update(done.parts)
        for kind, batch in done.batches:
            loader.add(kind, _shifted(kind, batch, offset))
    sink.flush()


def _pieces(sources: Iterable[Source], out: Sink, progress: Progress) -> Iterator[Piece]:
    """A piece that begins within a source has no other, so one offset serves all its positions."""
    piece: Piece = []
    size = 0
    for source in sources:
        is_cut, counted = False, 0
        for document in assembler().documents_in(source, out):
            if not piece or piece[-1][0] != source.source_id:
                piece.append((source.source_id, []))
            piece[-1][1].append(document)
            size += len(document.content) or source.size - counted
            progress.advance(source.size - counted)
            counted = source.size
            if size >= _PIECE_BYTES:
                yield piece
                piece, size, is_cut = [], 0, True
        if is_cut and piece:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def _shifted(kind: str, batch: pa.RecordBatch, parts: int) -> pa.RecordBatch:
    if not parts or kind not in _NUMBERED:
        return batch
    import pyarrow.compute as pc

    name, step = _NUMBERED[kind]
    index = batch.schema.get_field_index(name)
    return batch.set_column(index, name, pc.add(batch[name], parts * step))


def assemble_rest(table: str, loader: Loader, workers: int) -> None:
    """`table` has every part of some traces. Assemble those that were not whole in one piece."""
    loader.db.execute(_TAKE_BACK.format(table))
    with loader.db.cursor() as cursor:
        cursor.execute(
            f"SELECT trace_id, source_id, position, line, line_hash, span FROM {table} "
            "SEMI JOIN unassembled USING (trace_id) ORDER BY 1, 2, 3"
        )
        pieces = _whole_traces(cursor.fetchmany)
        for made in mapped(partial(assemble_held, loader.wanted), pieces, workers):
            for kind, batch in made:
                loader.add(kind, batch)


def _whole_traces(fetch: Callable[[int], Rows]) -> Iterator[Rows]:
    piece: Rows = []
    while block := fetch(_PIECE_PARTS):
        piece += block
        if len(block) == _PIECE_PARTS and piece[0][0] != piece[-1][0]:
            cut = bisect_left(piece, piece[-1][0], key=itemgetter(0))
            yield piece[:cut]
            del piece[:cut]
    yield piece
