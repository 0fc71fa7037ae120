"""Reads what an older release kept with today's columns, and brings a store up to date.

Formats grow by columns alone, so an older table is today's with nulls in the newer ones.
"""

from collections.abc import Collection
from functools import cache

import duckdb
import pyarrow as pa

from shp_trace.core import schema
from shp_trace.core.errors import InputError
from shp_trace.engine import batches
from shp_trace.engine.text import identifier

# Format 1 is that of the first release, which would ignore the newer columns and so misprice.
# It refuses any other version. From 1.1 on, a column that is not known is refused in itself.
FORMAT_VERSION = "1.1"
_READABLE = ("1", FORMAT_VERSION)

SOURCES = pa.schema(
    {
        "source_id": pa.int32(),
        **dict.fromkeys(("file", "format"), pa.string()),
        **dict.fromkeys(("bytes", "lines"), pa.int64()),
        **dict.fromkeys(("sha256", "project", "principal", "labels"), pa.string()),
        **dict.fromkeys(("stamp", "head", "read_by"), pa.string()),
    }
)


def layouts() -> dict[str, dict[str, str]]:
    """Give the type of each column of the tables that hold what was read."""
    events = {name: field.type for name, field in schema.COLUMNS.items()}
    others = {
        "sources": SOURCES,
        "read_problems": batches.PROBLEMS,
        "held_spans": batches.HELD_SPANS,
    }
    return {
        "events": events | dict.fromkeys(("file", "format"), schema.TEXT),
        **{name: _sql_types(each) for name, each in others.items()},
    }


@cache
def _sql_types(layout: pa.Schema) -> dict[str, str]:
    with duckdb.connect() as db:
        types = db.from_arrow(layout.empty_table()).types
    return dict(zip(layout.names, map(str, types), strict=True))


def check_version(version: object, what: str) -> None:
    """`what` begins the message, as in "audit.duckdb is a store"."""
    if str(version) not in _READABLE:
        raise InputError(
            f"{what} of format {version}, and this shp-trace reads formats "
            f"{' and '.join(_READABLE)}. Upgrade shp-trace."
        )


def todays_columns(layout: dict[str, str], present: Collection[str], what: str) -> list[str]:
    """Give the SQL for each column of `layout`, over a table that has only those `present`."""
    if unknown := sorted(set(present) - layout.keys()):
        raise InputError(
            f"{what} with the column {unknown[0]}, which this shp-trace does not know. "
            "Upgrade shp-trace."
        )
    return [
        identifier(name) if name in present else f"CAST(NULL AS {type}) AS {identifier(name)}"
        for name, type in layout.items()
    ]


def define_stored(db: duckdb.DuckDBPyConnection, what: str) -> None:
    """Give each such table of the attached store a view `stored_NAME`, with today's columns."""
    for table, layout in layouts().items():
        present = _columns(db, table)
        columns = ", ".join(todays_columns(layout, present, what))
        rows = f"FROM store.{table}" if present else "WHERE FALSE"
        db.execute(f"CREATE VIEW stored_{table} AS SELECT {columns} {rows}")


def migrate(db: duckdb.DuckDBPyConnection) -> None:
    """Add the tables and columns that the attached store lacks, in the caller's transaction."""
    for table, layout in layouts().items():
        present = _columns(db, table)
        missing = [f"{identifier(n)} {type}" for n, type in layout.items() if n not in present]
        if not present:
            db.execute(f"CREATE TABLE store.{table} ({', '.join(missing)})")
            continue
        for column in missing:
            db.execute(f"ALTER TABLE store.{table} ADD COLUMN {column}")


def _columns(db: duckdb.DuckDBPyConnection, table: str) -> list[str]:
    found = db.execute(
        "SELECT column_name FROM duckdb_columns() WHERE database_name = 'store' AND table_name = ?",
        [table],
    )
    return [name for (name,) in found.fetchall()]
