"""Builds the tables that a query needs, and no others."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

import pyarrow as pa

from shp_trace.core.errors import InputError
from shp_trace.core.prices import Prices
from shp_trace.engine import catalog
from shp_trace.engine.catalog import Query
from shp_trace.engine.duck import Engine
from shp_trace.engine.narrow import NARROWED, keep_narrow
from shp_trace.engine.rates import pricing_queries, rates_table, wanted_sql
from shp_trace.engine.scope import SCOPED, Scope
from shp_trace.engine.text import fill
from shp_trace.engine.titles import Titles
from shp_trace.readers.registry import READERS

MAX_DEPTH = 2000

# What a reader, a store or an archive supplies. All else is built from these.
GIVEN = ("all_events", "read_problems", "files")
# One is checked as it is built. The others are mostly empty, which their readers gain by knowing.
_ALWAYS_KEPT = ("descent", "pending_requests", "spawning_records")


def formats_table() -> pa.Table:
    """Give each reader's traits, which are all that SQL knows of a format."""
    return pa.Table.from_pylist([{"format": f, **r.traits._asdict()} for f, r in READERS.items()])


class Model:
    """The tables of one engine, by name."""

    def __init__(
        self, engine: Engine, scope: Scope, prices: Prices, titles: Titles = "logged"
    ) -> None:
        self.engine, self.prices, self.titles = engine, prices, titles
        self.built = set(GIVEN)
        engine.put("formats", formats_table())
        self.known_rates: pa.Table | None = None
        """The rates that a store used before, which come first."""
        self.on_step: Callable[[str], None] = lambda name: None
        self.days_skipped = False
        self.has_descriptions = True
        self.absent: set[str] = set()
        """Columns of `all_events` that are known to be null in every row."""
        self.events_per_portion = 0
        """How many fit in memory. Set only where `all_events` is quick to give a range of ids."""
        self.widen: Callable[[Scope], None] = lambda scope: None
        """Has an archive supply the days of another scope too."""
        self._rated = {"rates": "counted_calls"}
        """The tables of rates, which Python makes, and the calls that each is for."""
        self.queries = {
            **catalog.folder("model"),
            **{n: Query(n, "-- view.\n" + q.sql) for n, q in catalog.folder("questions").items()},
        }
        self.set_scope(scope)
        self.define_priced("repriced_calls", "stated_calls")
        self.define_priced("repriced_charges", "charges_with_tokens")

    def set_scope(self, scope: Scope) -> None:
        """Say what the questions are about, before any is asked."""
        self.scope = scope
        for name, column in SCOPED.items():
            sql = f"-- view.\nSELECT * FROM all_{name} WHERE {scope.condition(column)}"
            self.queries[name] = Query(name, sql)

    def define_priced(self, name: str, calls: str) -> None:
        """Name a view like `priced_calls`, over a query that has `unstated_calls`' columns."""
        self.queries |= pricing_queries(name, calls)
        self._rated[f"{name}_rates"] = f"{name}_counted"

    def table(self, sql: str) -> pa.Table:
        """Run one of our own queries."""
        return self.engine.table(self.prepare(sql))

    def rows(self, sql: str) -> list[dict[str, Any]]:
        return list(self.table(sql).to_pylist())

    def prepare(self, sql: str, *, ours: bool = True) -> str:
        """Build what `sql` reads, and give it with the scope's values put in."""
        self.build(catalog.tables_read(sql) if ours else catalog.words(sql))
        return self._filled(sql) if ours else sql

    def build(self, names: Iterable[str], *, once: bool = False) -> None:
        """With `once`, no other query will follow, so what is read only once is not kept."""
        reads: Counter[str] = Counter()
        order: list[str] = []
        for name in names:
            self._visit(name, reads, order)
        jobs: dict[str, Future[None]] = {}
        with self.engine.together() as pool:
            for name in order:
                needed = [jobs[table] for table in self._tables_read(name) if table in jobs]
                is_shared = not once or reads[name] > 1 or name in _ALWAYS_KEPT
                jobs[name] = pool.submit(self._make, name, needed, is_shared)
            for job in jobs.values():
                job.result()

    def _make(self, name: str, needed: list[Future[None]], is_shared: bool) -> None:
        for job in needed:
            job.result()
        self.on_step(name)
        if name in self._rated:
            self.engine.put(name, self._rates(self._rated[name]))
        elif name in NARROWED and not self.has_descriptions:
            keep_narrow(self.engine, name, self._filled(self.queries[name].sql), self.absent)
        elif is_shared and not self.queries[name].is_view:
            self.engine.keep(name, self._filled(self.queries[name].sql))
        else:
            self.engine.view(name, self._filled(self.queries[name].sql))
        if name == "descent":
            self._refuse_too_deep()
        self.built.add(name)

    def _tables_read(self, name: str) -> list[str]:
        query = self.queries.get(name)
        return catalog.tables_read(query.sql) if query else [self._rated[name]]

    def _visit(self, name: str, reads: Counter[str], order: list[str]) -> None:
        if name in self.built or (name not in self.queries and name not in self._rated):
            return
        reads[name] += 1
        query = self.queries.get(name)
        # A view reads its tables again each time that it is read.
        if reads[name] == 1 or (query and query.is_view and reads[name] == 2):
            for table in self._tables_read(name):
                self._visit(table, reads, order)
        if name not in order:
            order.append(name)

    def _filled(self, sql: str) -> str:
        scope = self.scope
        bounds = {"since_ns": scope.since_ns, "until_ns": scope.until_ns, "trace": scope.trace}
        bounds["has_range"] = scope.has_range
        traces = {"any_trace": not scope.traces, "traces": scope.traces or [""]}
        if "$discounted" in sql:
            sql = fill(sql, has_discount=self.prices.has_discount, discounted=self._discounted())
        return fill(sql, max_depth=MAX_DEPTH, days_skipped=self.days_skipped, **bounds, **traces)

    def _discounted(self) -> list[str]:
        """Name each model that has a discount, after its provider."""
        sql = "SELECT DISTINCT provider, model FROM all_events WHERE model IS NOT NULL"
        rows = self.engine.table(sql).to_pylist() if self.prices.has_discount else []
        cheaper = (row for row in rows if self.prices.discount(row["model"], row["provider"]))
        return ["", *(" ".join(filter(None, row.values())) for row in cheaper)]

    def _rates(self, calls: str) -> pa.Table:
        wanted = self.engine.table(wanted_sql(calls)).to_pylist()
        return rates_table(self.prices, wanted, self.known_rates)

    def _refuse_too_deep(self) -> None:
        deepest = self.engine.table(
            "SELECT s.file, r.line FROM descent d JOIN runs r ON d.agent_id = r.run "
            f"JOIN files s ON r.source_id = s.source_id WHERE d.steps > {MAX_DEPTH} LIMIT 1"
        )
        for row in deepest.to_pylist():
            raise InputError(
                f"{row['file']}:{row['line']}: this agent is over {MAX_DEPTH:,} levels deep, "
                "the limit for one tree."
            )
