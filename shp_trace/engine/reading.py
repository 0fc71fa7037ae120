"""Reads log files into a scratch database."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from shp_trace.core.errors import InputError
from shp_trace.core.progress import Progress
from shp_trace.engine.duck import connect
from shp_trace.readers.formats import STREAM
from shp_trace.readers.inputs import Inputs, Source, find_inputs
from shp_trace.readers.loader import Loader
from shp_trace.readers.read import read_sources


@dataclass(frozen=True)
class Reading:
    """How to read. Without `data` or `hashes`, the columns that need them stay null."""

    data: bool = True
    hashes: bool = True
    include_content: bool = False
    memory_limit: str | None = None
    engine: str = "duckdb"
    progress: Progress = field(default_factory=lambda: Progress(show=False))
    workers: int = 1


def scratch_database(reading: Reading, stack: ExitStack) -> tuple[duckdb.DuckDBPyConnection, Path]:
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="shp-trace-")))
    return stack.enter_context(connect(scratch, reading.memory_limit)), scratch


def find_logs(names: Sequence[str], scratch: Path, carried: Iterable[str] = ()) -> Inputs:
    inputs = find_inputs(names, scratch)
    earlier = scratch / "carried.jsonl"
    with earlier.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in carried)
    if earlier.stat().st_size:
        inputs.sources.append(Source(earlier, "<checkpoint>", STREAM, None, len(inputs.sources)))
    if not inputs.sources:
        where = ", ".join(names[:3]) + (", ..." if len(names) > 3 else ".")
        nothing = f"No event stream, OTLP trace or Claude Code transcript is in {where}"
        raise InputError("\n".join([nothing, *(inputs.notes() or ["It is empty."])]))
    return inputs


def read_logs(
    db: duckdb.DuckDBPyConnection,
    sources: list[Source],
    reading: Reading,
    complete_traces: Callable[[], str] | None = None,
) -> Loader:
    loader = Loader(
        db,
        data=reading.data,
        hashes=reading.hashes,
        include_content=reading.include_content,
        workers=reading.workers,
    )
    loader.complete_traces = complete_traces or loader.complete_traces
    reading.progress.step("Reading", sum(source.path.stat().st_size for source in sources))
    read_sources(sources, loader, reading.progress.advance)
    return loader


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
