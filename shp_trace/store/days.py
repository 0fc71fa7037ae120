"""An archive's indexes, which say what days a question has to read."""

from datetime import date, timedelta
from pathlib import PurePosixPath

import duckdb

from shp_trace.engine.duck import DuckEngine, worded
from shp_trace.engine.scope import Scope
from shp_trace.engine.text import literal
from shp_trace.store import copies
from shp_trace.store.archive import NO_DAY, Archive

DAY = f"coalesce(strftime(make_timestamp(time_ns // 1000), '%Y-%m-%d'), '{NO_DAY}')"


def traces_index(events: str) -> str:
    """Give a query for the days on which each trace has records."""
    return f"""SELECT coalesce(trace_id, '') AS trace_id, {DAY} AS day, min(time_ns) AS first_ns,
        max(time_ns) AS last_ns FROM {events} GROUP BY ALL"""


def keys_index(events: str) -> str:
    """Give a query for the day of each key by which one of these events may be a copy."""
    # MD5, because DuckDB's own hash may change. A collision only has one more day read.
    return f"""SELECT e.batch, {DAY} AS day, coalesce(e.trace_id, '') AS trace_id, e.event_id,
            md5_number_lower(k.copy_key) AS copy_key, k.ledgered
        FROM {copies.keys_of(events)} k JOIN {events} e USING (event_id)"""


def days_to_read(archive: Archive, scope: Scope) -> set[str]:
    """Give the days of each trace that `scope` reaches, and of any copy of a record of theirs."""
    with worded(), duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        archive.define(db, "traces", [f"traces/{m['batch']}.parquet" for m in archive.manifests])
        db.execute(
            """CREATE TABLE reached AS
            SELECT trace_id, day FROM traces WINDOW whole AS (PARTITION BY trace_id)
            QUALIFY ($trace IS NULL OR trace_id = $trace)
                AND ($since IS NULL OR max(last_ns) OVER whole >= $since)
                AND ($until IS NULL OR min(first_ns) OVER whole < $until)""",
            {"trace": scope.trace, "since": scope.since_ns, "until": scope.until_ns},
        )
        days = _days(db, "reached")
        # What a ledger paid is no copy of what another did, so those alone need no search.
        if days and any(manifest.get("unledgered", True) for manifest in archive.manifests):
            _define_keys(db, archive, days)
            days |= _days_of_copies(db, days)
        return days | {NO_DAY}


def _define_keys(db: duckdb.DuckDBPyConnection, archive: Archive, days: set[str]) -> None:
    indexes = [f"keys/{m['batch']}.parquet" for m in archive.manifests if m.get("keys")]
    parts = ["FROM indexed"] if indexes else []
    if indexes:
        archive.define(db, "indexed", indexes)
    # Batches from before today's keys are searched a day either side, which is where two
    # clocks' times for one call fall.
    unindexed = {m["batch"] for m in archive.manifests if m.get("keys") != copies.definition()}
    near = archive.event_files(_and_neighbours(days))
    if near := [file for file in near if PurePosixPath(file).stem in unindexed]:
        archive.define(db, "archived_events", near)
        events = archive.todays_events(DuckEngine(db))
        db.execute(
            "CREATE VIEW near AS SELECT *, (hash(batch, segment, position) >> 1)::BIGINT "
            f"AS event_id FROM ({events})"
        )
        db.execute(f"CREATE TABLE unindexed AS {keys_index('near')}")
        parts.append("FROM unindexed")
    db.execute(f"CREATE VIEW keys AS {' UNION ALL '.join(parts)}")


def _days_of_copies(db: duckdb.DuckDBPyConnection, days: set[str]) -> set[str]:
    db.execute(
        f"CREATE TABLE found AS FROM keys WHERE day IN {literal(sorted(days))} "
        "AND trace_id IN (SELECT trace_id FROM reached)"
    )
    # A copy may have a second id, which a third record shares.
    more = f"""INSERT INTO found FROM keys SEMI JOIN (
        FROM {copies.sharing_a_key("keys", "found")} ANTI JOIN found USING (batch, event_id)
    ) USING (batch, event_id)"""
    while db.execute(more).fetchall()[0][0]:
        pass
    return _days(db, "found")


def _days(db: duckdb.DuckDBPyConnection, table: str) -> set[str]:
    return {day for (day,) in db.execute(f"SELECT DISTINCT day FROM {table}").fetchall()}


def _and_neighbours(days: set[str]) -> set[str]:
    dates = map(date.fromisoformat, days - {NO_DAY})
    return days | {str(each + timedelta(step)) for each in dates for step in (-1, 1)}
