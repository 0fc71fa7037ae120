"""The engine that runs on this machine."""

import re
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Protocol

import duckdb
import pyarrow as pa

from shp_trace.core.errors import InputError
from shp_trace.core.workers import cores
from shp_trace.engine import catalog
from shp_trace.engine.lanes import InTurn, Lanes
from shp_trace.engine.text import literal

IS_DUCKDB_1 = duckdb.__version__.startswith("1.")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([KMGT])i?B", re.IGNORECASE)
_BYTES_PER_THREAD = 250 * 10**6  # What a thread is working on cannot be spilled.
_BYTES_PER_EVENT = 2000
_FEWEST_EVENTS = 100_000  # Or planning would take longer than the work.
BATCH_ROWS = 16_384
# One thread scans a group of rows, and an insert of less than a group is copied twice. With
# DuckDB's own 122,880, most inputs would have one. A power of two wastes a segment in each column.
_GROUP_ROWS = 30_720
_MOST_WAITING = 12  # Jobs that wait for another, or for a lane.
# DuckDB takes filtered records for a fraction of their number, and may then hash them whole.
_HINT = "/* hash the right side */"
# A view is bound whenever it is read, and need not be when it is made. See duckdb/duckdb#22199.
_UNBOUND = "" if IS_DUCKDB_1 else "WITH (DEFER_BINDING)"


class Engine(Protocol):
    """Runs SQL in DuckDB's dialect."""

    def define(self, name: str, sql: str, *, keep: bool) -> None:
        """Name a query. With `keep`, run it now and hold its rows."""

    def keep(self, name: str, sql: str) -> None:
        """Like `define` with `keep`, for rows that will only ever be read."""

    def view(self, name: str, sql: str) -> None:
        """Like `define` without `keep`, where a fault may as well show when it is first read."""

    def put(self, name: str, table: pa.Table) -> None:
        """Name a table that was made in Python."""

    def table(self, sql: str, parameters: Mapping[str, Any] | None = None) -> pa.Table: ...

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Stream one of our own queries, which names its largest table first."""

    def together(self) -> AbstractContextManager[Executor]:
        """Give what runs jobs that use this engine, side by side if it can, in the order given."""


def connect(
    scratch: Path, memory_limit: str | None = None, *, small_groups: bool = False
) -> duckdb.DuckDBPyConnection:
    """Open a database in memory that spills to `scratch` and never reaches for the network.

    `small_groups` puts off all writing to files, so none may then be attached.
    """
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "preserve_insertion_order": False,
        "temp_directory": str(scratch / "spill"),
        "python_enable_replacements": False,
        # A checkpoint compresses the tables, which takes longer than to spill them as they are.
        "checkpoint_threshold": "1000TB",
    }
    if memory_limit:
        if not (size := _SIZE.fullmatch(memory_limit)):
            raise InputError(f"Write the memory limit as 2GB or 500MB, not {memory_limit!r}.")
        config["memory_limit"] = memory_limit
        config["threads"] = max(1, cores(most=int(_bytes_in(size) / _BYTES_PER_THREAD)))
    db = duckdb.connect(config=config)
    if small_groups:
        _use_small_groups(db, scratch / "tables.duckdb")
    db.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    db.execute(catalog.text("macros.sql"))
    return db


def _use_small_groups(db: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Only a file's groups can be sized, so the database becomes one that is never written to."""
    options = f"TYPE duckdb, ROW_GROUP_SIZE {_GROUP_ROWS}, RECOVERY_MODE no_wal_writes"
    # Some network drives cannot lock a file. The answers are the same without.
    with suppress(duckdb.IOException):
        db.execute(f"ATTACH OR REPLACE {literal(path)} AS memory ({options})")
        db.execute("SET enable_optimistic_write = false; PRAGMA disable_checkpoint_on_shutdown")


def events_that_fit(db: duckdb.DuckDBPyConnection) -> int:
    """Say how many events its memory limit has room for, with the tables that are made of them."""
    size = _SIZE.match(db.execute("SELECT current_setting('memory_limit')").fetchall()[0][0])
    return max(_FEWEST_EVENTS, int(_bytes_in(size) / _BYTES_PER_EVENT)) if size else 0


def _bytes_in(size: re.Match[str]) -> float:
    return float(float(size[1]) * 1000 ** ("KMGT".index(size[2].upper()) + 1))


@contextmanager
def worded() -> Iterator[None]:
    """Turn DuckDB's errors into ours."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{cause}\nRaise --memory-limit, or free space in TMPDIR.") from error
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        raise InputError(str(error)) from error


def is_out_of_memory(error: InputError) -> bool:
    return isinstance(error.__cause__, duckdb.OutOfMemoryException)


class DuckEngine:
    def __init__(self, db: duckdb.DuckDBPyConnection, lanes: int = 1) -> None:
        """With several `lanes`, no statement may need what only this connection can see."""
        self.db = db
        self._lanes = Lanes(lanes, self._disable_optimizers)
        self._thread = threading.local()
        self._empty: set[str] = set()
        self._serials = count()
        self._set_up = ""

    def define(self, name: str, sql: str, *, keep: bool) -> None:
        with self._running(sql) as db:
            db.execute(f"CREATE OR REPLACE {'TABLE' if keep else 'VIEW'} {name} AS {sql}")

    def keep(self, name: str, sql: str) -> None:
        """It can be called again, wherever Ctrl-C cut it short."""
        with self._running(sql) as db:
            if name in self._empty:
                db.execute(f"DROP VIEW IF EXISTS {name}")
                self._empty.remove(name)
            if db.execute(f"CREATE OR REPLACE TABLE {name} AS {sql}").fetchall() == [(0,)]:
                # Told that there are no rows, DuckDB drops all that would join them from its plans.
                hidden = f"no_{name}_{next(self._serials)}"
                db.execute(f"ALTER TABLE {name} RENAME TO {hidden}")
                self._empty.add(name)
                db.execute(f"CREATE VIEW {name} AS FROM {hidden} WHERE FALSE")

    def view(self, name: str, sql: str) -> None:
        with self._running(sql) as db:
            db.execute(f"CREATE OR REPLACE VIEW {name} {_UNBOUND} AS {sql}")

    def put(self, name: str, table: pa.Table) -> None:
        self._connection().register("given", table)
        self.define(name, "FROM given", keep=True)
        self._connection().unregister("given")

    def table(self, sql: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        with self._running(sql) as db:
            result = db.sql(sql, params=parameters or None)
            return pa.table({}) if result is None else result.to_arrow_table()

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        with worded(), self._cursor() as cursor:
            with self._lanes.taken("join_order,build_side_probe_side"):
                reader = cursor.sql(sql).to_arrow_reader(BATCH_ROWS)
            yield from reader

    @contextmanager
    def together(self) -> Iterator[Executor]:
        if self._lanes.count == 1:
            yield InTurn()
            return
        cursors: dict[threading.Thread, duckdb.DuckDBPyConnection] = {}
        over = threading.Event()

        def start() -> None:
            self._thread.db, self._thread.over = self._cursor(), over
            cursors[threading.current_thread()] = self._thread.db

        pool = ThreadPoolExecutor(_MOST_WAITING, initializer=start)
        try:
            yield pool
        finally:
            over.set()
            pool.shutdown(wait=False, cancel_futures=True)
            # After a failure or Ctrl-C some are still at work, and one may be only about to begin.
            for thread in list(cursors):
                while thread.is_alive():
                    for cursor in list(cursors.values()):
                        cursor.interrupt()
                    thread.join(0.05)
            pool.shutdown()

    @contextmanager
    def apart(self) -> Iterator["DuckEngine"]:
        """Give an engine that sees these tables, but for those that it defines for itself."""
        with worded(), self.db.cursor() as cursor:
            own = DuckEngine(cursor, self._lanes.count)
            own._set_up = "SET search_path = 'apart,main'"
            cursor.execute(f"CREATE SCHEMA apart; {own._set_up}")
            try:
                yield own
            finally:
                self.db.execute("DROP SCHEMA apart CASCADE")

    def _cursor(self) -> duckdb.DuckDBPyConnection:
        return self.db.cursor().execute(self._set_up) if self._set_up else self.db.cursor()

    def _connection(self) -> duckdb.DuckDBPyConnection:
        return getattr(self._thread, "db", self.db)

    @contextmanager
    def _running(self, sql: str) -> Iterator[duckdb.DuckDBPyConnection]:
        with worded(), self._lanes.taken("build_side_probe_side" if _HINT in sql else ""):
            if hasattr(self._thread, "over") and self._thread.over.is_set():
                raise CancelledError
            yield self._connection()

    def _disable_optimizers(self, names: str) -> None:
        self._connection().execute(f"SET disabled_optimizers = '{names}'")
