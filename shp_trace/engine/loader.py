"""Fills the tables `read_events`, `read_problems` and `read_sources` of a scratch database."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import tee
from queue import Queue

import duckdb
import pyarrow as pa

from shp_trace.core import schema
from shp_trace.core.text import counted
from shp_trace.engine import batches, parsing
from shp_trace.readers.protocol import Part, Source

Batches = Iterator[pa.RecordBatch]
# Each statement takes milliseconds to plan, and DuckDB shares its batches out among its threads.
_BYTES_PER_INSERT = 24 * 2**20
# A thread's share of an insert is copied once more, unless it fills a group of 122,880 rows.
_BYTES_OF_EVENTS = 64 * 2**20
# Lines flow into one statement as they are cut, and are held until it ends.
_BYTES_PER_FLOW = 160 * 2**20
_TABLES = {
    "problems": ("read_problems", batches.PROBLEMS),
    "held": ("held_spans", batches.HELD_SPANS),
    "told": ("told_traces", batches.TOLD_TRACES),
}


class Loader:
    """Takes a Sink's batches. DuckDB inserts some while Python makes the next."""

    def __init__(self, db: duckdb.DuckDBPyConnection, wanted: frozenset[Part]) -> None:
        self.db, self.wanted = db, wanted
        self.passed: Counter[str] = Counter()
        self._waiting: defaultdict[str, list[pa.RecordBatch]] = defaultdict(list)
        self._bytes: Counter[str] = Counter()
        self._thread = ThreadPoolExecutor(1)
        self._inserting: Future[None] | None = None
        self._flow: Queue[pa.RecordBatch | None] | None = None
        self._all_json = True
        self._chosen = self._tables = ""
        self._fields: frozenset[str] = frozenset()
        # Most inputs fill few columns, so the others are made only when they are needed.
        self._columns = parsing.columns_for(self.wanted, self._fields)
        columns = ", ".join(map(_declared, self._columns))
        db.execute(f"CREATE TABLE loaded ({columns}, odd VARCHAR, wording VARCHAR)")
        for name, layout in _TABLES.values():
            db.from_arrow(layout.empty_table()).create(name)

    @property
    def notes(self) -> list[str]:
        return [
            f"Passed over {counted(n, what)} of unknown types." for what, n in self.passed.items()
        ]

    def add(self, kind: str, batch: pa.RecordBatch) -> None:
        if kind == "lines":
            self._add_lines(batch)
            return
        if kind == "records":
            self._fields = parsing.fields_in(batch["text"], self._fields)
        self._waiting[kind].append(batch)
        self._bytes[kind] += batch.get_total_buffer_size()
        if self._bytes[kind] >= (_BYTES_OF_EVENTS if kind == "events" else _BYTES_PER_INSERT):
            self._start_insert(kind)

    def flush(self) -> None:
        """Return once all that was added is in the tables."""
        for kind in list(self._waiting):
            self._start_insert(kind)
        self._wait()

    def name_events(self) -> None:
        """Give all that was added the name `parsed`, with every column of the schema."""
        self.flush()
        columns = {
            name: f'l."{name}"' if name in self._columns else f"NULL::{field.type}"
            for name, field in schema.COLUMNS.items()
        }
        self._chosen, self._tables = parsing.classified(self.db, columns)
        self.db.execute(f"CREATE VIEW parsed AS SELECT {self._chosen} FROM {self._tables}")

    @property
    def absent(self) -> set[str]:
        """The columns that nothing read has filled."""
        return schema.COLUMNS.keys() - self._columns - set(parsing.CLASSIFIED)

    @property
    def events(self) -> str:
        """The query of `read_events`. A view of a view would be bound anew by each statement."""
        sourced = f"{self._tables} JOIN read_sources s ON l.source_id = s.source_id"
        return f"SELECT {self._chosen}, s.file, s.format FROM {sourced}"

    def close(self) -> None:
        self._end_flow()
        self._thread.shutdown()

    def finish(self, sources: list[Source], labels: Mapping[str, str] | None = None) -> None:
        """Write the sources. `labels` are for trees that have none."""
        owner = owner_of(labels or {})
        columns = {
            "source_id": pa.array([s.source_id for s in sources], pa.int32()),
            "file": pa.array([s.file for s in sources], pa.string()),
            "format": pa.array([s.format for s in sources], pa.string()),
            "bytes": pa.array([s.size for s in sources], pa.int64()),
            "lines": pa.array([s.lines if s.sha256 else None for s in sources], pa.int64()),
            "sha256": pa.array([s.sha256 for s in sources], pa.string()),
            **{name: pa.array([text] * len(sources), pa.string()) for name, text in owner.items()},
        }
        self.db.from_arrow(pa.table(columns)).create("read_sources")
        self.db.execute(f"CREATE VIEW read_events AS {self.events}")

    def add_unread(self, causes: Mapping[str, str]) -> None:
        """After `finish`, make each of these files a source of which all was skipped."""
        for file, cause in causes.items():
            (source_id,) = self.db.execute(
                "INSERT INTO read_sources (source_id, file) "
                "SELECT max(source_id) + 1, ? FROM read_sources RETURNING source_id",
                [file],
            ).fetchall()[0]
            self.db.execute(
                "INSERT INTO read_problems (source_id, line, code, cause, skipped) "
                "VALUES (?, 1, 'unreadable_file', ?, TRUE)",
                [source_id, cause],
            )

    def _add_lines(self, batch: pa.RecordBatch) -> None:
        fields = parsing.fields_in(parsing.sample_of(batch["text"]), self._fields)
        batch = parsing.with_hashes(batch) if "hashes" in self.wanted else batch
        if not self._flow or fields != self._fields or self._bytes["lines"] >= _BYTES_PER_FLOW:
            self._wait()
            self._widen(parsing.columns_for(self.wanted, fields))
            self._flow, self._fields, self._bytes["lines"] = Queue(2), fields, 0
            flow = iter(self._flow.get, None)
            self._inserting = self._thread.submit(self._parse, fields, batch.schema, flow)
        self._bytes["lines"] += batch.get_total_buffer_size()
        self._flow.put(batch)

    def _parse(self, fields: frozenset[str], layout: pa.Schema, flow: Batches) -> None:
        """Checking that each line is JSON adds a third, so that begins only once one is not."""
        query = partial(parsing.events_from, self.wanted, fields, cleaned=False)
        try:
            if self._all_json:
                first, flow = tee(flow)
                with suppress(duckdb.InvalidInputException):
                    self._insert(f"loaded BY NAME {query(all_json=True)}", layout, first)
                    return
                self._all_json = False
            self._insert(f"loaded BY NAME {query()}", layout, flow)
        finally:
            deque(flow, 0)  # After a failure, so that whoever adds lines is not left waiting.

    def _end_flow(self) -> None:
        if self._flow:
            self._flow.put(None)
            self._flow = None

    def _start_insert(self, kind: str) -> None:
        tables = [pa.Table.from_batches([batch]) for batch in self._waiting.pop(kind)]
        del self._bytes[kind]
        self._wait()
        table = pa.concat_tables(tables, promote_options="default")
        target = _TABLES[kind][0] if kind in _TABLES else "loaded"
        rows = "FROM given"
        if kind == "records":
            self._widen(parsing.columns_for(self.wanted, self._fields))
            rows = parsing.events_from(self.wanted, self._fields, cleaned=True)
        elif kind == "events":
            self._widen(table.column_names)
            rows = f"SELECT {', '.join(map(_column, table.column_names))} FROM given"
        self._inserting = self._thread.submit(
            self._insert, f"{target} BY NAME {rows}", table.schema, iter(table.to_batches())
        )

    def _widen(self, names: list[str]) -> None:
        if new := [name for name in names if name not in self._columns]:
            self.db.execute(";".join(f"ALTER TABLE loaded ADD {_declared(name)}" for name in new))
            self._columns += new

    def _wait(self) -> None:
        self._end_flow()
        if self._inserting:
            self._inserting.result()

    def _insert(self, into: str, layout: pa.Schema, given: Batches) -> None:
        with self.db.cursor() as cursor:
            # As a plain stream, or DuckDB has pyarrow scan it, which reads far ahead.
            stream = pa.RecordBatchReader.from_batches(layout, given).__arrow_c_stream__()
            cursor.register("given", stream)
            cursor.execute(f"INSERT INTO {into}")


def _declared(name: str) -> str:
    return f'"{name}" {schema.COLUMNS[name].type}'


def _column(name: str) -> str:
    field = schema.COLUMNS[name]
    as_text = field.type == schema.USD or field.type.endswith("[]")
    return f"{parsing.typed(field, name)} AS {name}" if as_text else f'"{name}"'


def owner_of(labels: Mapping[str, str]) -> dict[str, str | None]:
    """The labels `project` and `principal` go to the columns of those names."""
    others = dict(sorted(labels.items()))
    owner = {name: others.pop(name, None) for name in ("project", "principal")}
    return owner | {"labels": json.dumps(others) if others else None}
