"""Reads anew each of an archive's scattered traces whose parts came in several writes.

A write can make records only of the parts that it has, and which spans are calls depends on all.
"""

from collections.abc import Collection
from contextlib import ExitStack
from typing import NamedTuple

import duckdb
import pyarrow as pa

from shp_trace.engine.duck import worded
from shp_trace.engine.reading import Reading, assemble_parts, scratch_database
from shp_trace.engine.text import literal
from shp_trace.store.archive import Archive


class Reread(NamedTuple):
    """`outdated` has the trace and the source of the records that `events` stand in for."""

    outdated: pa.Table
    events: pa.Table
    problems: pa.Table


def reread(archive: Archive, files: pa.Table, days: Collection[str] | None) -> Reread | None:
    """`files` are the standing segments. With `days`, pass over traces that lie on other days."""
    manifests = [manifest for manifest in archive.manifests if manifest.get("parts")]
    if len(manifests) < 2:
        return None
    with ExitStack() as stack, worded():
        # A part holds content only if its write was asked to keep that.
        reading = Reading(include_content=any(manifest["content"] for manifest in manifests))
        db, _ = scratch_database(reading, stack)
        db.register("files", files)
        archive.define(db, "holders", [f"parts/{m['batch']}.traces.parquet" for m in manifests])
        db.execute(
            """CREATE TABLE split AS SELECT trace_id, source_id, batch, segment
            FROM holders JOIN files USING (batch, segment)
            QUALIFY count(DISTINCT batch) OVER (PARTITION BY trace_id) > 1"""
        )
        if days is not None:
            _keep_to_days(db, archive, days)
        batches = db.execute("SELECT DISTINCT batch FROM split").fetchall()
        if not batches:
            return None
        archive.define(db, "parts", [f"parts/{batch}.parquet" for (batch,) in batches])
        db.execute("CREATE TABLE whole AS FROM parts JOIN split USING (trace_id, batch, segment)")
        assemble_parts(db, "whole", reading)
        queries = (
            "SELECT trace_id, source_id FROM split",
            "SELECT p.*, file, format, batch FROM parsed p JOIN files USING (source_id)",
            "FROM read_problems",
        )
        return Reread(*(db.sql(query).to_arrow_table() for query in queries))


def _keep_to_days(db: duckdb.DuckDBPyConnection, archive: Archive, days: Collection[str]) -> None:
    archive.define(db, "traces", [f"traces/{m['batch']}.parquet" for m in archive.manifests])
    db.execute(
        f"""DELETE FROM split WHERE trace_id IN (
            SELECT trace_id FROM traces GROUP BY ALL
            HAVING NOT bool_or(day IN {literal(sorted(days))})
        )"""
    )
