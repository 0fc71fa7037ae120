"""Reads log files into a scratch database."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

from shp_trace.core.errors import InputError
from shp_trace.core.progress import Progress
from shp_trace.core.workers import mapped, shared_workers
from shp_trace.engine.assembling import assemble_rest, read_parts
from shp_trace.engine.duck import connect
from shp_trace.engine.loader import Loader
from shp_trace.engine.parsing import clean_odd_lines
from shp_trace.engine.pieces import Done, pieces_of, read_piece
from shp_trace.engine.sink import ArrowSink
from shp_trace.engine.titles import Titles, forget
from shp_trace.readers.inputs import Inputs, find_inputs
from shp_trace.readers.protocol import Part, Source
from shp_trace.readers.registry import READERS, WHOLE
from shp_trace.readers.stream.reader import StreamReader
from shp_trace.readers.usual import find_usual

# One such file may be of any size, so its batches must not wait for its end.
_ENDLESS = frozenset(name for name, reader in WHOLE.items() if reader.traits.appendable)


@dataclass(frozen=True)
class Reading:
    """How to read. What needs a `Part` that is turned off here is left out."""

    data: bool = True
    hashes: bool = True
    include_content: bool = False
    memory_limit: str | None = None
    engine: str = "duckdb"
    progress: Progress = field(default_factory=lambda: Progress(show=False))
    workers: int = 1
    tools: bool = True
    titles: Titles = "logged"
    formats: tuple[str, ...] = ()
    """Only logs in these formats are read, if any are given."""
    env: Mapping[str, str] | None = None
    """With no input, the programs' usual folders are read, as these variables place them."""
    descriptions: bool = True
    user_sql: bool = False
    """A user's statements will be run, which may attach a file and write to it."""

    @property
    def wanted(self) -> frozenset[Part]:
        parts: dict[Part, bool] = {
            "tools": self.tools,
            "accesses": self.tools and self.data,
            "data": self.data,
            "content": self.include_content,
            "hashes": self.hashes,
            "descriptions": self.descriptions or self.data,
        }
        return frozenset(part for part, is_wanted in parts.items() if is_wanted)


def scratch_folder(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="shp-trace-")))


def scratch_database(reading: Reading, stack: ExitStack) -> tuple[duckdb.DuckDBPyConnection, Path]:
    scratch = scratch_folder(stack)
    return stack.enter_context(connect(scratch, reading.memory_limit)), scratch


def find_logs(
    names: Sequence[str], scratch: Path, reading: Reading, carried: Iterable[str] = ()
) -> Inputs:
    if not names and reading.env is not None:
        return find_usual(reading.env, reading.formats, scratch, reading.workers)
    formats = reading.formats or READERS
    inputs = find_inputs(names, scratch, formats, names.__contains__, reading.workers)
    earlier = scratch / "carried.jsonl"
    with earlier.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in carried)
    if size := earlier.stat().st_size:
        nth = len(inputs.sources)
        inputs.sources.append(
            Source(str(earlier), "<checkpoint>", StreamReader.format, None, nth, size)
        )
    if not inputs.sources:
        where = ", ".join(names[:3]) + (", ..." if len(names) > 3 else ".")
        if reading.formats:
            raise InputError("\n".join([no_log_of(reading.formats, where), *inputs.notes()]))
        nothing = f"No event stream, OTLP trace or coding agent's log is in {where}"
        raise InputError("\n".join([nothing, *(inputs.notes() or ["It is empty."])]))
    return inputs


def no_log_of(formats: Sequence[str], where: str) -> str:
    return f"No {' or '.join(formats)} log is in {where}"


def begin_reading(sources: list[Source], reading: Reading) -> Iterator[Done]:
    """Set workers to the files that are read in groups. They need no database."""
    grouped = (s for s in sources if s.format in WHOLE and s.format not in _ENDLESS)
    return mapped(partial(read_piece, reading.wanted), pieces_of(grouped), reading.workers)


def read_logs(
    db: duckdb.DuckDBPyConnection,
    sources: list[Source],
    reading: Reading,
    complete_traces: Callable[[], str] = lambda: "held_spans",
    begun: Iterator[Done] | None = None,
) -> Loader:
    """`complete_traces` names a table of every part of the traces that are in `held_spans`.

    `begun` is what `begin_reading` gave for these sources, if it has been called.
    """
    reading.progress.step("Reading", sum(source.stored for source in sources))
    with shared_workers(), closing(Loader(db, reading.wanted)) as loader:
        _take(begun or begin_reading(sources, reading), sources, loader, reading)
        sink = _read_here([s for s in sources if s.format in _ENDLESS], loader, reading)
        formats = {source.format for source in sources}
        if StreamReader.format in formats:
            clean_odd_lines(db, sink)
            # DuckDB takes a filter to keep a fifth of the rows, and would hash them in each join.
            loader.flush()
            db.execute("DELETE FROM loaded WHERE odd IS NOT NULL")
        if scattered := [s for s in sources if s.format not in WHOLE]:
            read_parts(scattered, loader, reading.workers, reading.progress)
            loader.flush()
            assemble_rest(complete_traces(), loader, reading.workers)
        sink.flush()
        loader.name_events()
        loader.passed += sink.passed
    if reading.titles == "none" and reading.data:  # Without `data`, nothing is kept.
        forget(db)
    return loader


def assemble_parts(db: duckdb.DuckDBPyConnection, table: str, reading: Reading) -> None:
    """Fill `parsed` and `read_problems` from a table of parts that were held earlier."""
    with closing(Loader(db, reading.wanted)) as loader:
        assemble_rest(table, loader, reading.workers)
        loader.name_events()


def _take(pieces: Iterator[Done], sources: list[Source], loader: Loader, reading: Reading) -> None:
    by_id = {source.source_id: source for source in sources}
    for done in pieces:
        for id, size, lines, sha256 in done.measures:
            source = by_id[id]
            source.size, source.lines, source.sha256 = size, lines, sha256
        reading.progress.advance(sum(size for _, size, _, _ in done.measures))
        loader.passed += done.passed
        for kind, batch in done.batches:
            loader.add(kind, batch)


def _read_here(sources: list[Source], loader: Loader, reading: Reading) -> ArrowSink:
    current: Source | None = None
    counted = 0

    def emit(kind: str, batch: pa.RecordBatch) -> None:
        loader.add(kind, batch)
        report_progress()

    def report_progress() -> None:
        nonlocal counted
        if current:
            reading.progress.advance(current.size - counted)
            counted = current.size

    sink = ArrowSink(reading.wanted, emit)
    for current in sources:
        counted = 0
        WHOLE[current.format].read([current], sink)
        report_progress()
    sink.flush()
    loader.flush()
    return sink


def require_records(db: duckdb.DuckDBPyConnection) -> None:
    """Refuse input in which nothing could be read, rather than report a total of zero."""
    if db.execute("SELECT 1 FROM read_events LIMIT 1").fetchall():
        return
    problems = db.execute(
        "SELECT file, line, cause FROM read_problems JOIN read_sources USING (source_id) "
        "ORDER BY source_id, line LIMIT 5"
    ).fetchall()
    named = [f"{file}:{line}: {cause}" for file, line, cause in problems]
    raise InputError("\n".join(["The input holds no record of an agent or a model call.", *named]))
