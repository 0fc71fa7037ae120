"""Opens inputs of any sort as a model: log files, a store or an archive."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from shp_trace.analysis.trace_ids import narrow_to_trace
from shp_trace.core.errors import InputError
from shp_trace.core.prices import Prices
from shp_trace.core.workers import shared_workers, start_workers
from shp_trace.engine import titles
from shp_trace.engine.duck import DuckEngine, connect, events_that_fit, worded
from shp_trace.engine.model import Model
from shp_trace.engine.reading import (
    Reading,
    begin_reading,
    find_logs,
    no_log_of,
    read_logs,
    require_records,
    scratch_database,
    scratch_folder,
)
from shp_trace.engine.scope import Scope
from shp_trace.readers.stream.reader import StreamReader
from shp_trace.store.kinds import is_archive, is_store

_LARGE_BYTES = 32 * 2**20


def open_model(
    names: Sequence[str],
    scope: Scope,
    prices: Prices,
    reading: Reading,
    stack: ExitStack,
    carried: Iterable[str] = (),
) -> tuple[Model, list[str]]:
    """Give the model, and notes on what was passed over. `stack` releases what it holds.

    `carried` are lines of a stream from an earlier run, whose files may be gone.
    """
    model, notes = _open(names, scope, prices, reading, stack, carried)
    if reading.formats and not model.rows("SELECT 1 FROM files WHERE format IS NOT NULL LIMIT 1"):
        raise InputError(no_log_of(reading.formats, f"{names[0]}."))
    narrow_to_trace(model)
    return model, notes


def _open(
    names: Sequence[str],
    scope: Scope,
    prices: Prices,
    reading: Reading,
    stack: ExitStack,
    carried: Iterable[str],
) -> tuple[Model, list[str]]:
    if not names and reading.env is None:
        raise InputError("Name at least one file, folder, store or archive.")
    kept = [name for name in names if is_store(name) or is_archive(name)]
    if kept and len(names) > 1:
        raise InputError(
            f"{kept[0]} is read on its own. Add the other inputs to it with `ingest` or `archive`."
        )
    if reading.engine not in ("duckdb", "spark"):
        raise InputError(f"There is no engine {reading.engine!r}; use duckdb or spark.")
    if reading.engine == "spark":
        if not is_archive(names[0]):
            raise InputError("Spark reads an archive. Make one with `shp-trace archive`.")
        from shp_trace.store.spark_archive import open_on_spark

        return open_on_spark(names[0], scope, prices, reading, stack), []
    if not kept:
        return _open_logs(names, scope, prices, reading, stack, carried)
    db, _ = scratch_database(reading, stack)
    model = Model(DuckEngine(db), scope, prices, reading.titles)
    with worded(), shared_workers():
        if is_store(names[0]):
            from shp_trace.store.opening import open_store

            return model, open_store(db, Path(names[0]), model, reading.formats)
        from shp_trace.store.supplying import open_archive

        open_archive(db, names[0], model, reading.formats, stack)
        return model, []


def _open_logs(
    names: Sequence[str],
    scope: Scope,
    prices: Prices,
    reading: Reading,
    stack: ExitStack,
    carried: Iterable[str],
) -> tuple[Model, list[str]]:
    scratch = scratch_folder(stack)
    with worded(), shared_workers(), ThreadPoolExecutor(1) as meanwhile:
        inputs = find_logs(names, scratch, reading, carried)
        for_workers = sum(s.stored for s in inputs.sources if s.format != StreamReader.format)
        if is_large := reading.workers > 1 and for_workers > _LARGE_BYTES:
            start_workers(reading.workers)
        begun = begin_reading(inputs.sources, reading)
        # A program's own SQL may open a transaction, which other lanes would stand outside.
        lanes = 1 if reading.memory_limit else min(reading.workers, 4)
        size = sum(source.stored for source in inputs.sources)
        small_groups = lanes > 1 and size > _LARGE_BYTES and not reading.user_sql
        db = stack.enter_context(connect(scratch, reading.memory_limit, small_groups=small_groups))
        model = Model(DuckEngine(db, lanes), scope, prices, reading.titles)
        model.has_descriptions = "descriptions" in reading.wanted
        model.events_per_portion = events_that_fit(db)
        if is_large:
            meanwhile.submit(prices.load_list)
        loader = read_logs(db, inputs.sources, reading, begun=begun)
        model.absent = loader.absent
        loader.finish(inputs.sources)
        loader.add_unread(inputs.unread)
        inputs.unread.clear()
        require_records(db)
        db.execute(f"CREATE VIEW all_events AS {titles.shown(loader.events, model.titles)}")
        db.execute("CREATE VIEW files AS FROM read_sources")
    return model, inputs.notes() + loader.notes
