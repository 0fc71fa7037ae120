"""Adds logs to a store. All is worked out in scratch space, and written in one transaction."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from shp_trace.core.errors import InputError
from shp_trace.core.prices import Prices
from shp_trace.engine import catalog
from shp_trace.engine.duck import DuckEngine, events_that_fit, worded
from shp_trace.engine.loader import owner_of
from shp_trace.engine.model import Model, formats_table
from shp_trace.engine.portions import portions_of
from shp_trace.engine.rates import with_new_prices
from shp_trace.engine.reading import (
    Reading,
    find_logs,
    read_logs,
    require_records,
    scratch_database,
)
from shp_trace.engine.scope import Scope
from shp_trace.readers.inputs import Inputs
from shp_trace.store import copies, growth, layout, migrate, unread
from shp_trace.store.kinds import is_archive, is_store

_TRACE = "coalesce(trace_id, '')"  # Untraced records are modelled together.
_AFFECTED = f"{_TRACE} IN (FROM affected)"
_REPLACED = "source_id IN (SELECT source_id FROM changes WHERE replaces)"
_ASSEMBLED = "trace_id IN (SELECT trace_id FROM held_spans)"
_OUTDATED = (
    f"{_REPLACED} OR (format IN (SELECT format FROM formats WHERE scattered) AND {_ASSEMBLED})"
)
_STANDING = f"NOT coalesce({_OUTDATED}, FALSE)"
_OUTDATED_PROBLEM = (
    f"{_REPLACED} OR {_ASSEMBLED} "
    "OR (skipped AND (source_id, line) IN (SELECT source_id, resumed_line FROM changes))"
)
# A skipped line makes every amount in its file `at_least`, until that line is read whole.
_DAMAGE_CHANGED = """source_id IN (
    SELECT source_id FROM (
        SELECT DISTINCT source_id FROM stored_read_problems WHERE skipped
        UNION ALL SELECT DISTINCT source_id FROM read_problems WHERE skipped
    ) GROUP BY 1 HAVING count(*) = 1)"""


@dataclass
class Added:
    """What one `ingest` or `archive` did."""

    files_read: int
    files_unchanged: int
    events: int
    notes: list[str]


def logs_to_keep(names: Sequence[str], scratch: Path, reading: Reading) -> Inputs:
    for name in names:
        if is_store(name) or is_archive(name):
            raise InputError(f"{name} is a store or an archive. Name the logs themselves.")
    return find_logs(names, scratch, reading) if names or reading.env is not None else Inputs()


def problem_notes(engine: DuckEngine) -> list[str]:
    rows = engine.table(
        "SELECT file, line, cause, skipped, count(*) OVER () AS problems "
        "FROM read_problems JOIN read_sources USING (source_id) ORDER BY file, line LIMIT 20"
    ).to_pylist()
    notes = [f"{r['file']}:{r['line']}: {'skipped: ' * r['skipped']}{r['cause']}" for r in rows]
    more = rows[0]["problems"] - len(rows) if rows else 0
    return notes + ([f"... and {more:,} more problems."] if more else [])


def ingest(
    names: Sequence[str],
    path: Path,
    prices: Prices,
    labels: Mapping[str, str],
    reading: Reading,
    *,
    reprice: bool = False,
    reread: bool = False,
) -> Added:
    with ExitStack() as stack, worded():
        db, scratch = scratch_database(reading, stack)
        inputs = logs_to_keep(names, scratch, reading)
        if not path.exists() or not path.stat().st_size:
            if not inputs.sources:
                raise InputError(f"There is no store at {path}.")
            layout.create(path)
        elif not is_store(str(path)):
            raise InputError(f"{path} is some other kind of file, not a store.")
        work = _Ingest(DuckEngine(db), layout.attach(db, path, write=True), reading)
        added = work.read(inputs, labels, reread)
        unread.note_in_store(db, unread.Found(inputs, names if reread else ()))
        work.model(prices, reprice)
        reading.progress.step("Writing the store")
        work.write()
        return added


class _Ingest:
    def __init__(self, engine: DuckEngine, facts: dict[str, str], reading: Reading) -> None:
        self._engine, self._db, self._facts, self._reading = engine, engine.db, facts, reading
        self._first = "model_hash" not in facts
        self._afresh = facts.get("model_hash") != layout.model_hash()
        self._overlaps = False

    def read(self, inputs: Inputs, labels: Mapping[str, str], reread: bool) -> Added:
        """Fill `changes`, `files` and `new_events`."""
        db, reading = self._db, self._reading
        kept = self._engine.table("FROM stored_sources").to_pylist()
        reading.progress.step("Looking for what is new")
        plan = growth.plan(inputs.sources, kept, reread)
        first_new = max((each["source_id"] + 1 for each in kept), default=0)
        for nth, change in enumerate(c for c in plan.to_read if not c.earlier):
            change.source.source_id = first_new + nth
        for change in plan.to_read + plan.unchanged:
            change.source.source_id = (change.earlier or {}).get(
                "source_id", change.source.source_id
            )
        self._note_changes(plan, labels)
        sources = [change.source for change in plan.to_read]
        loader = read_logs(db, sources, reading, self._complete_traces)
        loader.finish(sources, labels)
        if self._first:
            require_records(db)
        self._merge_sources()
        # A last line with no line end was taken last time, and has been read again.
        again = (
            ""
            if self._first
            else """ WHERE event_id NOT IN (
            SELECT event_id FROM stored_events e
            SEMI JOIN changes c ON e.source_id = c.source_id AND e.line = c.resumed_line)"""
        )
        db.execute(
            "CREATE VIEW new_events AS SELECT p.*, s.file, s.format "
            f"FROM parsed p JOIN files s USING (source_id){again}"
        )
        events = self._count("new_events") - self._count(f"stored_events WHERE {_OUTDATED}")
        notes = problem_notes(self._engine) + inputs.notes() + loader.notes + plan.notes()
        return Added(len(sources), len(plan.unchanged), max(0, events), notes)

    def _note_changes(self, plan: growth.Plan, labels: Mapping[str, str]) -> None:
        owner = owner_of(labels)
        rows = {
            change.source.source_id: {
                "source_id": change.source.source_id,
                **change.marks,
                **{name: (owner if labels else earlier).get(name) for name in owner},
                "replaces": read and bool(earlier) and not change.source.resume,
                "resumed_line": change.source.resume and change.source.resume.line,
                "relabelled": bool(labels and earlier)
                and any(earlier[n] != owner[n] for n in owner),
            }
            for read, changes in ((False, plan.unchanged), (True, plan.to_read))
            for change in changes
            for earlier in [change.earlier or {}]
        }
        texts = dict.fromkeys(("stamp", "head", "read_by", *owner), pa.string())
        flags = dict.fromkeys(("replaces", "relabelled"), pa.bool_())
        schema = pa.schema({"source_id": pa.int32(), **texts, **flags, "resumed_line": pa.int64()})
        self._engine.put("changes", pa.Table.from_pylist(list(rows.values()), schema))
        self._engine.put("formats", formats_table())

    def _complete_traces(self) -> str:
        """A trace's spans may come in over several ingests, and are read anew each time."""
        if self._first:
            return "held_spans"
        self._db.execute(
            "CREATE TABLE whole_traces AS FROM held_spans UNION ALL "
            f"FROM stored_held_spans WHERE {_ASSEMBLED} AND NOT {_REPLACED}"
        )
        return "whole_traces"

    def _merge_sources(self) -> None:
        # A source keeps the name under which it was first read, as its events do.
        def merged(name: str) -> str:
            if name in ("project", "principal", "labels", "stamp", "head", "read_by"):
                return f"CASE WHEN c.source_id IS NULL THEN o.{name} ELSE c.{name} END"
            if name in ("source_id", "file"):
                return f"coalesce(o.{name}, r.{name})"
            return f"coalesce(r.{name}, o.{name})"

        columns = ", ".join(f"{merged(name)} AS {name}" for name in migrate.SOURCES.names)
        self._db.execute(
            f"""CREATE TABLE files AS
            SELECT {columns} FROM stored_sources o
            FULL JOIN read_sources r ON o.source_id = r.source_id
            LEFT JOIN changes c ON c.source_id = coalesce(o.source_id, r.source_id)"""
        )

    def model(self, given: Prices, reprice: bool) -> None:
        """Model every trace that the new events bear on."""
        self._afresh |= reprice
        prices = given if given.name else layout.stored_prices(self._facts)
        listed = prices.listing.source
        self._gather_problems()
        self._gather_events()
        model = Model(self._engine, Scope(), prices)
        model.on_step = lambda name: self._reading.progress.step(f"Working out {name}")
        if not (self._first or reprice):
            model.known_rates = self._engine.table("FROM store.rates")
            if (self._facts["prices"], self._facts["catalog"]) != (prices.text, listed):
                latest = self._db.execute("SELECT max(time_ns) FROM stored_events").fetchall()[0][0]
                model.known_rates = with_new_prices(model.known_rates, prices, (latest or 0) + 1)
        model.events_per_portion = events_that_fit(self._db)
        deque(portions_of(model, [*layout.MODELLED, "rates"]), 0)
        self._facts |= {"prices": prices.text, "prices_name": prices.name or "", "catalog": listed}
        self._facts |= {"model_hash": layout.model_hash(), "format_version": migrate.FORMAT_VERSION}

    def _gather_problems(self) -> None:
        self._db.execute(
            "ALTER TABLE read_problems RENAME TO new_problems;"
            "CREATE TABLE read_problems AS FROM new_problems UNION ALL BY NAME "
            f"FROM stored_read_problems WHERE NOT coalesce({_OUTDATED_PROBLEM}, FALSE)"
        )

    def _gather_events(self) -> None:
        db = self._db
        if self._first or self._afresh:
            stored = (
                "" if self._first else f" UNION ALL BY NAME FROM stored_events WHERE {_STANDING}"
            )
            db.execute(f"CREATE VIEW all_events AS FROM new_events{stored}")
            return
        db.execute(
            f"CREATE TABLE affected AS SELECT {_TRACE} AS trace FROM new_events UNION "
            f"SELECT {_TRACE} FROM stored_events WHERE {_OUTDATED} OR {_DAMAGE_CHANGED} "
            "OR source_id IN (SELECT source_id FROM changes WHERE relabelled)"
        )
        db.execute("CREATE TABLE all_events AS FROM new_events")
        db.execute("CREATE TABLE fresh AS FROM affected")
        db.execute(f"CREATE TABLE wanted AS FROM {copies.keys_of('new_events')}")
        # Which of two copies of a call counts depends on both, so their traces go together.
        copied = copies.sharing_a_key(copies.keys_of("stored_events"), "wanted")
        while self._count("fresh"):
            found = f"SELECT event_id FROM stored_events WHERE {_TRACE} IN (FROM fresh)"
            db.execute(f"CREATE OR REPLACE TABLE found AS {found}")
            if self._count("found"):
                self._overlaps = True
                rows = "FROM stored_events WHERE event_id IN (FROM found)"
                db.execute(f"CREATE OR REPLACE TABLE earlier AS {rows}")
                db.execute(f"INSERT INTO all_events BY NAME FROM earlier WHERE {_STANDING}")
                db.execute(f"INSERT INTO wanted FROM {copies.keys_of('earlier')}")
            db.execute(
                f"CREATE OR REPLACE TABLE fresh AS SELECT {_TRACE} AS trace FROM {copied} "
                "EXCEPT FROM affected"
            )
            db.execute("INSERT INTO affected FROM fresh; DELETE FROM wanted")

    def write(self) -> None:
        db = self._db
        added = {
            "events": "new_events",
            "read_problems": "new_problems",
            "held_spans": "held_spans",
        }
        whole = {"sources": "files", "rates": "rates"}
        modelled = {stored: ours for ours, stored in layout.MODELLED.items()}
        if self._afresh:
            whole, modelled = whole | modelled, {}
        db.execute("SET checkpoint_threshold = '16MiB'")  # DuckDB's own, which suits a file.
        db.begin()
        migrate.migrate(db)
        self._replace_outdated(added)
        for name, ours in modelled.items():
            if self._overlaps:
                db.execute(f"DELETE FROM store.{name} WHERE {_AFFECTED}")
            db.execute(f"INSERT INTO store.{name} BY NAME FROM {ours}")
        for name, ours in whole.items():
            db.execute(f"CREATE OR REPLACE TABLE store.{name} AS FROM {ours}")
        db.execute("DELETE FROM store.shp_trace")
        db.executemany("INSERT INTO store.shp_trace VALUES (?, ?)", list(self._facts.items()))
        if self._afresh:
            db.execute("USE store")
            db.execute(
                f"CREATE OR REPLACE VIEW problems AS {catalog.folder('model')['problems'].sql}"
            )
        db.commit()

    def _replace_outdated(self, added: dict[str, str]) -> None:
        self._db.execute(f"DELETE FROM store.events WHERE {_OUTDATED}")
        self._db.execute(f"DELETE FROM store.held_spans WHERE {_REPLACED}")
        self._db.execute(f"DELETE FROM store.read_problems WHERE {_OUTDATED_PROBLEM}")
        for name, ours in added.items():
            self._db.execute(f"INSERT INTO store.{name} BY NAME FROM {ours}")

    def _count(self, rows: str) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0])
