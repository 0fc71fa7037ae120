"""Fills the tables `parsed`, `read_problems` and `read_sources` of a scratch database."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.resources import files

import duckdb
import pyarrow as pa

from shp_trace.core.schema import METADATA, TYPES
from shp_trace.engine.text import fill
from shp_trace.readers import records
from shp_trace.readers.inputs import POSITION_BITS, Source
from shp_trace.readers.intake import PROBLEMS, ROWS, SECRET_HINT, Intake, Row, in_batches
from shp_trace.readers.records import BadLine

_ENVELOPE = "schemaVersion sequence timestamp type traceId spanId parentSpanId runId treeId".split()
_DATA = [
    *records.AMOUNTS,
    *records.TOKENS,
    *"agent depth outcome code reason model provider responseId costKnown iterations statusCode "
    "errorCode incomplete callId iteration taskId definitionPath project principal labels "
    "policy preview".split(),
]
# A flat object of known fields, as DuckDB writes one. A pattern is ten times as quick as its keys.
_SCALAR = r""""(?:[^"\\]|\\.)*"|-?[0-9.]{1,30}(?:[eE][+-]?[0-9]{1,2})?|true|false|null"""
_PLAIN_DATA = rf"""^\{{(?:"(?:{"|".join(sorted(METADATA))})":(?:{_SCALAR}),?)*\}}$"""
LINES = pa.schema({"source_id": pa.int32(), "line": pa.int64(), "text": pa.string()})


class Loader(Intake):
    """Takes lines and records from the readers of every format.

    Without `data`, the column of that name and the grants stay null, and reading is quicker.
    """

    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        *,
        data: bool,
        hashes: bool,
        include_content: bool,
        workers: int,
    ) -> None:
        super().__init__(hashes, include_content)
        self.db, self.data, self.workers = db, data, workers
        self.notes: list[str] = []
        self.complete_traces: Callable[[], str] = lambda: "held_spans"
        """Names a table of every span of the traces in `held_spans`; a store may know of more."""
        db.register("given", PROBLEMS.empty_table())
        db.execute("CREATE TABLE read_problems AS FROM given")
        db.register("given", ROWS.empty_table())
        db.execute(f"CREATE TABLE parsed AS {self._select('FROM given', cleaned=True)}")

    def add_lines(self, batches: Iterable[pa.RecordBatch]) -> None:
        """Add lines of streams as they were written, in the schema `LINES`."""
        absent = ", ".join(f"NULL::VARCHAR AS {c}" for c in ("line_hash", "secrets", "copy_key"))
        lines = f"SELECT *, line AS position, {absent}, NULL::BIGINT AS preference FROM given"
        self.feed(f"INSERT INTO parsed {self._select(lines, cleaned=False)}", LINES, batches)
        self.add_rows(self._cleaned_odd_lines())
        # DuckDB takes a filter to keep a fifth of the rows, and would then hash them in each join.
        self.db.execute("DELETE FROM parsed WHERE odd IS NOT NULL")

    def add_rows(self, rows: Iterable[Row]) -> None:
        self.add_batches(in_batches(rows, ROWS))

    def add_batches(self, batches: Iterable[pa.RecordBatch]) -> None:
        self.feed(f"INSERT INTO parsed {self._select('FROM given', cleaned=True)}", ROWS, batches)

    def finish(self, sources: list[Source], labels: Mapping[str, str] | None = None) -> None:
        """Write the problems and the sources. `labels` are for trees that have none."""
        owner = owner_of(labels or {})
        batches = in_batches(self.problems, PROBLEMS)
        self.feed("INSERT INTO read_problems FROM given", PROBLEMS, batches)
        columns = {
            "source_id": pa.array([s.source_id for s in sources], pa.int32()),
            "file": pa.array([s.file for s in sources], pa.string()),
            "format": pa.array([s.format for s in sources], pa.string()),
            "bytes": pa.array([s.size for s in sources], pa.int64()),
            "lines": pa.array([s.lines if s.sha256 else None for s in sources], pa.int64()),
            "sha256": pa.array([s.sha256 for s in sources], pa.string()),
            **{name: pa.array([text] * len(sources), pa.string()) for name, text in owner.items()},
        }
        self.db.register("given", pa.table(columns))
        self.db.execute("CREATE TABLE read_sources AS FROM given")
        self.db.unregister("given")
        self.db.execute(
            "CREATE VIEW read_events AS SELECT p.* EXCLUDE (odd), s.file, s.format "
            "FROM parsed p JOIN read_sources s USING (source_id)"
        )

    def feed(self, sql: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """Run `sql` over a stream of batches, which it knows as `given`."""
        failures: list[BaseException] = []

        def guarded() -> Iterator[pa.RecordBatch]:
            # An exception would lose its type on the way through Arrow and DuckDB.
            try:
                yield from batches
            except BaseException as error:
                failures.append(error)

        self.db.register("given", pa.RecordBatchReader.from_batches(schema, guarded()))
        self.db.execute(sql)
        if failures:
            raise failures[0]

    def _cleaned_odd_lines(self) -> Iterator[Row]:
        # json() rewrites what DuckDB reads and Python does not, such as a trailing comma.
        with self.db.cursor() as reader:
            reader.execute(
                "SELECT source_id, line, sha256(odd), time_ns IS NULL AND type IS NOT NULL, "
                "encode(CASE WHEN json_valid(odd) THEN json(odd)::VARCHAR ELSE odd END) "
                "FROM parsed WHERE odd IS NOT NULL"
            )
            while odd := reader.fetchmany(2048):
                for source_id, line, line_hash, timeless, text in odd:
                    if row := self._clean_line(source_id, line, line_hash, timeless, text):
                        yield row

    def _clean_line(
        self, source_id: int, line: int, line_hash: str, timeless: bool, text: bytes
    ) -> Row | None:
        if not text.decode("utf-8-sig").strip():
            return None
        try:
            record = records.parse_line(text)
            records.check_envelope(record)
            row = self.cleaned(record, Row(source_id, line, line, b"", line_hash), classified=False)
        except (BadLine, RecursionError) as fault:
            code, cause = fault.args if isinstance(fault, BadLine) else ("bad_json", "too deep")
            self.problem(source_id, line, code, cause, True, line_hash)
            return None
        if timeless and record["type"] in TYPES:
            self.problem(source_id, line, *records.time_problem(record), False, line_hash)
        return row

    def _select(self, lines: str, *, cleaned: bool) -> str:
        optional = {"turnId": self.data, "prev": self.hashes}
        envelope = [*_ENVELOPE, "parentRunId", *(name for name in optional if optional[name])]
        data = _DATA + (["grants", "guards"] if self.data else [])
        shape = {**dict.fromkeys(envelope, "VARCHAR"), "data": dict.fromkeys(data, "VARCHAR")}
        unread = {*optional, "grants", "guards"} - {*envelope, *data}
        nulls = "".join(f", NULL::VARCHAR AS {name}" for name in sorted(unread))
        sql = fill(
            files(__package__).joinpath("events.sql").read_text("utf-8"),
            shape=json.dumps(shape),
            data=self.data,
            hashes=self.hashes,
            cleaned=cleaned,
            types=TYPES,
            plain_data=_PLAIN_DATA,
            secret_hint=SECRET_HINT,
            position_bits=POSITION_BITS,
        ).replace("$bad_numbers", _bad_numbers())
        return f"WITH lines AS (SELECT *{nulls} FROM ({lines})) FROM ({sql})"


def owner_of(labels: Mapping[str, str]) -> dict[str, str | None]:
    """The labels `project` and `principal` go to the columns of those names."""
    others = dict(sorted(labels.items()))
    owner = {name: others.pop(name, None) for name in ("project", "principal")}
    return owner | {"labels": json.dumps(others) if others else None}


def _bad_numbers() -> str:
    # A cast alone would round 1.6 to 2.
    counts = [
        f"({name} IS NOT NULL AND (strlen({name}) NOT BETWEEN 1 AND 11 "
        f"OR ltrim({name}, '0123456789') <> ''))"
        for name in (*records.TOKENS, "iterations")
    ]
    amounts = [
        f"({name} IS NOT NULL AND ({column} >= 0 AND {column} < {records.MAX_USD}) IS NOT TRUE)"
        for name, column in [
            ("coalesce(totalUSD, costUSD)", "cost_usd"),
            ("unknownUSD", "unknown_usd"),
            ("heldUSD", "held_usd"),
        ]
    ]
    return " OR ".join(counts + amounts)
