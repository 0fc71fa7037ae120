"""The engine that runs on this machine."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

import duckdb
import pyarrow as pa

from shp_trace.core.errors import InputError
from shp_trace.core.workers import cores
from shp_trace.engine import catalog

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([KMGT])i?B", re.IGNORECASE)
_BYTES_PER_THREAD = 250 * 10**6  # What a thread is working on cannot be spilled.
BATCH_ROWS = 16_384
# DuckDB takes filtered records for a fraction of their number, and may then hash them whole.
_HINT = "/* hash the right side */"


class Engine(Protocol):
    """Runs SQL in DuckDB's dialect."""

    def define(self, name: str, sql: str, *, keep: bool) -> None:
        """Name a query. With `keep`, run it now and hold its rows."""

    def keep(self, name: str, sql: str) -> None:
        """Like `define` with `keep`, for rows that will only ever be read."""

    def put(self, name: str, table: pa.Table) -> None:
        """Name a table that was made in Python."""

    def table(self, sql: str, parameters: Mapping[str, Any] | None = None) -> pa.Table: ...

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Stream one of our own queries, which names its largest table first."""


def connect(scratch: Path, memory_limit: str | None = None) -> duckdb.DuckDBPyConnection:
    """Open a database in memory that spills to `scratch` and never reaches for the network."""
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "preserve_insertion_order": False,
        "temp_directory": str(scratch / "spill"),
        "python_enable_replacements": False,
    }
    if memory_limit:
        if not (size := _SIZE.fullmatch(memory_limit)):
            raise InputError(f"Write the memory limit as 2GB or 500MB, not {memory_limit!r}.")
        config["memory_limit"] = memory_limit
        limit = float(size[1]) * 1000 ** ("KMGT".index(size[2].upper()) + 1)
        config["threads"] = max(1, cores(most=int(limit / _BYTES_PER_THREAD)))
    else:
        # A checkpoint compresses tables in memory, which takes a quarter of a question's time.
        config["checkpoint_threshold"] = "2GB"
    db = duckdb.connect(config=config)
    db.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    db.execute(catalog.text("macros.sql"))
    return db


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
    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self.db = db
        self._empty: set[str] = set()

    def define(self, name: str, sql: str, *, keep: bool) -> None:
        with worded(), self._hinted(sql):
            self.db.execute(f"CREATE OR REPLACE {'TABLE' if keep else 'VIEW'} {name} AS {sql}")

    def keep(self, name: str, sql: str) -> None:
        with worded(), self._hinted(sql):
            if name in self._empty:
                self._empty.remove(name)
                self.db.execute(f"DROP VIEW {name}; DROP TABLE no_{name}")
            if self.db.execute(f"CREATE OR REPLACE TABLE {name} AS {sql}").fetchall() == [(0,)]:
                # Told that there are no rows, DuckDB drops all that would join them from its plans.
                self._empty.add(name)
                self.db.execute(
                    f"ALTER TABLE {name} RENAME TO no_{name};"
                    f"CREATE VIEW {name} AS FROM no_{name} WHERE FALSE"
                )

    def put(self, name: str, table: pa.Table) -> None:
        self.db.register("given", table)
        self.define(name, "FROM given", keep=True)
        self.db.unregister("given")

    def table(self, sql: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        with worded(), self._hinted(sql):
            result = self.db.sql(sql, params=parameters or None)
            return pa.table({}) if result is None else result.to_arrow_table()

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        with worded(), self.db.cursor() as cursor:
            with self._without("join_order,build_side_probe_side"):
                reader = cursor.sql(sql).to_arrow_reader(BATCH_ROWS)
            yield from reader

    def _hinted(self, sql: str) -> AbstractContextManager[None]:
        return self._without("build_side_probe_side") if _HINT in sql else nullcontext()

    @contextmanager
    def _without(self, optimizers: str) -> Iterator[None]:
        self.db.execute(f"SET disabled_optimizers = '{optimizers}'")
        try:
            yield
        finally:
            self.db.execute("RESET disabled_optimizers")
