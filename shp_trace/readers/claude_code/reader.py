"""Reads transcripts, a few conversations at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from shp_trace.core.text import counted
from shp_trace.core.workers import mapped
from shp_trace.readers.claude_code.family import Family
from shp_trace.readers.inputs import Source
from shp_trace.readers.intake import ROWS, Intake, Problem, Row, in_batches
from shp_trace.readers.loader import Loader

_PIECE_BYTES = 8 * 2**20


class _Read(NamedTuple):
    batches: list[pa.RecordBatch]
    sources: list[Source]
    problems: list[Problem]
    unknown: int


def read_transcripts(sources: list[Source], loader: Loader, advance: Callable[[int], None]) -> None:
    by_id = {source.source_id: source for source in sources}
    read = partial(_read, loader.hashes, loader.include_content)
    unknown = 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal unknown
        for done in mapped(read, _pieces(sources), loader.workers):
            for copy in done.sources:  # A worker has its own.
                source = by_id[copy.source_id]
                source.size, source.lines, source.sha256 = copy.size, copy.lines, copy.sha256
                advance(source.size)
            loader.problems += done.problems
            unknown += done.unknown
            yield from done.batches

    loader.add_batches(batches())
    if unknown:
        loader.notes.append(f"Passed over {counted(unknown, 'transcript line')} of unknown types.")


def _pieces(sources: list[Source]) -> Iterator[list[list[Source]]]:
    families = defaultdict(list)
    for source in sources:
        families[source.session].append(source)
    piece, size = [], 0
    for members in families.values():
        piece.append(members)
        size += sum(source.path.stat().st_size for source in members)
        if size >= _PIECE_BYTES:
            yield piece
            piece, size = [], 0
    yield piece


def _read(hashes: bool, include_content: bool, piece: list[list[Source]]) -> _Read:
    intake = Intake(hashes, include_content)
    rows: list[Row] = []
    unknown = 0
    for members in piece:
        family = Family(intake, members)
        rows += family.rows()
        unknown += family.unknown
    sources = [source for members in piece for source in members]
    return _Read(list(in_batches(rows, ROWS)), sources, intake.problems, unknown)
