"""Has DuckDB parse the lines of streams, by SQL that is made from the schema."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

import duckdb
import pyarrow as pa
import re2

from shp_trace.core import schema
from shp_trace.core.redaction import SECRET_HINT
from shp_trace.engine.batches import POSITION_BITS
from shp_trace.engine.duck import IS_DUCKDB_1
from shp_trace.engine.text import fill, identifier, literal
from shp_trace.engine.titles import as_title_sql
from shp_trace.readers.decoding import BadLine, parse_line
from shp_trace.readers.protocol import Part, Place, Sink
from shp_trace.readers.stream import records

# events.sql works these columns out itself, and reads these other fields.
_BY_HAND = {"cost_usd", "priced_usd", "preference", "step", "title"}
_ALSO_READ = "costKnown callId description executed iteration preview".split()
_FLAGS = ("refused", "cancelled", "budgetExceeded", "argumentsWithheld")
_FIELDS = frozenset(
    [
        *(f.wire for f in schema.DATA if f.wire and (f.column or f.type != schema.TEXT)),
        *_ALSO_READ,
        *_FLAGS,
    ]
)
# An outcome may be read from the reason.
_ONLY_DESCRIBE = {
    "description",
    *(schema.WIRE_NAMES[name] for name in schema.DESCRIPTIONS if name != "reason"),
}
_OF_LEDGERS = frozenset(("treeId", "parentRunId"))
_SOUGHT = _FIELDS | _OF_LEDGERS
_ALWAYS = """event_id source_id line sequence time_ns type trace_id span_id parent_span_id run_id
    cost_usd step""".split()
_WITH = {
    "data": ("data", "secrets", "title", "turn_id"),
    "hashes": ("line_hash", "prev", "secrets"),
}
_WORD, _NEAR_BYTES = re.compile(rb'"(\w+)"'), 100_000
_ESCAPED_LETTER = r"\\u00(?:[4-7]|31)"
# A cast to TIMESTAMP_NS drops the offset, and DuckDB 1 has no type that keeps both.
_TIME_NS = (
    'epoch_ns(try_cast("timestamp" AS TIMESTAMPTZ_NS))'
    if not IS_DUCKDB_1
    else 'try(epoch_ns(try_cast("timestamp" AS TIMESTAMPTZ)) '
    '+ epoch_ns(try_cast("timestamp" AS TIMESTAMP_NS)) % 1000)'
)
CLASSIFIED = ("outcome", "code", "reason")
_EXPRESSIONS = {schema.TEXT: "nullif({}, '')", schema.FLAG: "{} = 'true'"}
_SCALAR = r""""(?:[^"\\]|\\.)*"|-?[0-9.]{1,30}(?:[eE][+-]?[0-9]{1,2})?|true|false|null"""
_SAMPLE_LINES = 150


def typed(field: schema.Field, text: str) -> str:
    """Give the SQL that makes a field's column of its text."""
    if field.type.endswith("[]"):
        return f"CASE WHEN json_valid({text}) THEN try_cast({text}::JSON AS {field.type}) END"
    return _EXPRESSIONS.get(field.type, f"try_cast({{}} AS {field.type})").format(text)


def fields_in(texts: pa.Array, known: frozenset[str]) -> frozenset[str]:
    """Add each field that these lines may have. A column for every field doubles the time."""
    text, start = b"".join(texts.view(pa.binary()).to_pylist()), 0
    while (unseen := _SOUGHT - known) and (
        found := re2.compile(f'"({_any_of(unseen)})"|{_ESCAPED_LETTER}'.encode()).search(
            text, start
        )
    ):
        start = found.start()
        near = map(bytes.decode, _WORD.findall(text, start, start + _NEAR_BYTES))
        known |= unseen.intersection(near) if found[1] else unseen
    return known


def sample_of(texts: pa.Array) -> pa.Array:
    """Give enough lines to show the usual fields. A line with any other is `odd`."""
    step = max(1, len(texts) // _SAMPLE_LINES)
    return pa.array(map(texts.__getitem__, range(0, len(texts), step)), texts.type)


def with_hashes(lines: pa.RecordBatch) -> pa.RecordBatch:
    """Add each line's hash, and whether it may hold a secret. DuckDB takes twice as long."""
    import pyarrow.compute as pc

    texts = lines["text"].view(pa.binary())
    hashes = pa.array([sha256(line[:-1]).hexdigest() for line in texts.to_pylist()], pa.string())
    suspect = pc.match_substring_regex(texts, SECRET_HINT)
    return lines.append_column("line_hash", hashes).append_column("suspect", suspect)


def columns_for(wanted: frozenset[Part], fields: frozenset[str]) -> list[str]:
    """Name the columns of a stream's events that can be other than null."""
    filled = {*_ALWAYS, *(name for part in wanted for name in _WITH.get(part, ()))}
    fields |= {"title"} if "description" in fields else set()
    named = (name for name, f in schema.COLUMNS.items() if name in filled or f.wire in fields)
    return [name for name in named if "descriptions" in wanted or name not in schema.DESCRIPTIONS]


@cache
def events_from(
    wanted: frozenset[Part], fields: frozenset[str], *, cleaned: bool, all_json: bool = False
) -> str:
    """Give the query that parses `given`: lines as they were written, or records once `cleaned`."""
    data, hashes = "data" in wanted, "hashes" in wanted
    lists = [field.wire for field in schema.DATA if field.wire and field.type.endswith("[]")]
    unread = {*(_FLAGS if data else ["turnId", *lists]), *([] if hashes else ["prev"])}
    unread |= set() if "descriptions" in wanted else _ONLY_DESCRIBE
    named = [*columns_for(wanted, fields), "odd", "wording"]
    unseen = frozenset() if cleaned else _SOUGHT - fields - unread
    fields -= unread | _OF_LEDGERS
    shape = {name: "VARCHAR" for name in schema.ENVELOPE if name not in unread}
    # As JSON, since only a true that is not in quotes counts.
    inner = {name: "JSON" if name in _FLAGS else "VARCHAR" for name in sorted({*fields, "model"})}
    absent = sorted((_FIELDS | unread) - inner.keys())
    absent += [] if cleaned else ["secrets", *([] if hashes else ["line_hash"])]
    absent += ["suspect"] * (cleaned or not hashes) + ["data"] * (not data)
    # `_plain_data` finds the unseen too, where there is `data`. An absent JSON costs least.
    watched = dict.fromkeys(() if data else sorted(unseen - _OF_LEDGERS), "JSON")
    shown = [*(f'data."{name}"' for name in watched), *sorted(unseen & _OF_LEDGERS)]
    inside = (
        f"data::VARCHAR AS data, unnest(json_transform(data, {literal(json.dumps(inner))}))"
        if data
        else ", ".join(f'data."{name}" AS "{name}"' for name in inner)
    )
    columns = "".join(
        f"{typed(field, identifier(field.wire or ''))} AS {field.column}, "
        for field in schema.DATA
        if field.column and field.column not in _BY_HAND and field.column in named
    )
    sql = fill(
        files(__package__).joinpath("events.sql").read_text("utf-8"),
        shape=json.dumps({**shape, "data": "JSON" if data else inner | watched}),
        data=data,
        hashes=hashes,
        descriptions="descriptions" in wanted,
        cleaned=cleaned,
        all_json=all_json,
        types=schema.TYPES,
        plain_data=_plain_data(unseen),
        secret_hint=SECRET_HINT,
        position_bits=POSITION_BITS,
    )
    sql = sql.replace("$bad_numbers", _bad_numbers(fields)).replace("$columns", columns)
    sql = sql.replace("$absent", "".join(f', NULL::VARCHAR AS "{name}"' for name in absent))
    sql = sql.replace("$inside", inside)
    sql = sql.replace("$unseen", " OR ".join(["FALSE", *(f"{each} IS NOT NULL" for each in shown)]))
    sql = sql.replace("$time_ns", _TIME_NS)
    sql = sql.replace("$title", as_title_sql("coalesce(title, description)"))
    lines = f"SELECT *{'' if cleaned else ', line AS position'} FROM given"
    return f"WITH lines AS ({lines}) SELECT {', '.join(map(identifier, named))} FROM ({sql})"


def clean_odd_lines(db: duckdb.DuckDBPyConnection, out: Sink) -> None:
    """Take each line that SQL could not use as it stood through Python."""
    for source_id, line, line_hash, timeless, text in _odd_lines(db):
        if not text.decode("utf-8-sig").strip():
            continue
        at = Place(source_id, line, line_hash=line_hash)
        try:
            record = parse_line(text)
            records.check_envelope(record)
            kept, problems, secrets = records.clean(record, out.wants("content"))
        except (BadLine, RecursionError) as fault:
            code, cause = fault.args if isinstance(fault, BadLine) else ("bad_json", "too deep")
            out.problem(at, code, cause, skipped=True)
            continue
        if timeless and record["type"] in schema.TYPES:
            problems.append(records.time_problem(record))
        for code, cause in problems:
            out.problem(at, code, cause)
        at.secrets = ", ".join(sorted(secrets)) or None
        out.record(at, kept)


def classified(db: duckdb.DuckDBPyConnection, columns: dict[str, str]) -> tuple[str, str]:
    """Give the columns and tables of a query where each `wording` is as `records.clean` has it."""
    said = db.execute("SELECT DISTINCT wording FROM loaded WHERE wording IS NOT NULL").fetchall()
    if said:
        rows = [{"said": wording, **_classified(wording)} for (wording,) in said]
        texts = dict.fromkeys(("said", *CLASSIFIED), pa.string())
        layout = pa.schema({**texts, "costKnown": pa.bool_()})
        db.from_arrow(pa.Table.from_pylist(rows, layout)).create("wordings")
        columns = columns | {
            name: f"coalesce(w.{name}, {columns[name]})" for name in ("outcome", "reason")
        }
        columns["code"] = f"CASE WHEN said IS NULL THEN {columns['code']} ELSE w.code END"
        columns["cost_usd"] = "CASE WHEN w.costKnown IS NULL THEN l.cost_usd END"
    chosen = ", ".join(f'{value} AS "{name}"' for name, value in columns.items())
    # Grouped, so that DuckDB may drop the join from a query that needs none of it.
    join = " LEFT JOIN (SELECT said, min(COLUMNS(* EXCLUDE said)) FROM wordings GROUP BY said) w"
    return chosen, "loaded l" + f"{join} ON wording = said" * bool(said)


def _classified(wording: str) -> dict[str, Any]:
    type, *flags, free, no_calls, code, reason = wording.split("|", len(_FLAGS) + 4)
    data: dict[str, Any] = {name: flag == "true" for name, flag in zip(_FLAGS, flags, strict=True)}
    data |= {"costUSD": int(free != "true"), "iterations": int(no_calls != "true")}
    data |= {"code": bytes.fromhex(code).decode() or None, "reason": reason or None}
    data |= {"policy": "denied", "preview": '{"denied":'}  # Or a tool's would have no wording.
    kept: dict[str, Any] = records.clean({"type": type, "data": data}, False)[0]["data"]
    return kept


def _odd_lines(db: duckdb.DuckDBPyConnection) -> Iterator[tuple[int, int, str, bool, bytes]]:
    # json() rewrites what DuckDB reads and Python does not, such as a trailing comma.
    with db.cursor() as reader:
        reader.execute(
            "SELECT source_id, line, sha256(odd), time_ns IS NULL AND type IS NOT NULL, "
            "encode(CASE WHEN json_valid(odd) THEN json(odd)::VARCHAR ELSE odd END) "
            "FROM loaded WHERE odd IS NOT NULL"
        )
        while rows := reader.fetchmany(2048):
            yield from rows


def _any_of(names: Iterable[str]) -> str:
    return "|".join(sorted(names))


def _plain_data(unseen: frozenset[str]) -> str:
    """Match a flat object of known fields, in a tenth of the time that its keys would take."""
    return rf'^\{{(?:"(?:{_any_of(set(schema.METADATA) - unseen)})":(?:{_SCALAR}),?)*\}}$'


def _bad_numbers(fields: frozenset[str]) -> str:
    # A cast alone would round 1.6 to 2.
    counts = [
        f"({name} IS NOT NULL AND (strlen({name}) NOT BETWEEN 1 AND 11 OR {name} GLOB '*[!0-9]*'))"
        for name in schema.COUNTS
        if name in fields
    ]
    amounts = [
        f"({name} IS NOT NULL AND (try_cast({name} AS {schema.USD}) "
        f"BETWEEN 0 AND {records.MAX_USD - 1}.999999999) IS NOT TRUE)"
        for name in schema.AMOUNTS
        if name in fields
    ]
    return " OR ".join([*counts, *amounts, "FALSE"])
