"""Has DuckDB parse the lines of streams, by SQL that is made from the schema."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

import duckdb

from shp_trace.core import schema
from shp_trace.core.redaction import SECRET_HINT
from shp_trace.engine.batches import POSITION_BITS
from shp_trace.engine.text import fill
from shp_trace.engine.titles import as_title_sql
from shp_trace.readers.decoding import BadLine, parse_line
from shp_trace.readers.protocol import Part, Place, Sink
from shp_trace.readers.stream import records

# events.sql works these columns out itself, and reads these other fields.
_BY_HAND = {"cost_usd", "priced_usd", "preference", "step", "title"}
_ALSO_READ = "costKnown callId description iteration preview".split()
_EXPRESSIONS = {schema.TEXT: "nullif({}, '')", schema.FLAG: "{} = 'true'"}
# A flat object of known fields, as DuckDB writes one. A pattern is ten times as quick as its keys.
_SCALAR = r""""(?:[^"\\]|\\.)*"|-?[0-9.]{1,30}(?:[eE][+-]?[0-9]{1,2})?|true|false|null"""
_PLAIN_DATA = rf"""^\{{(?:"(?:{"|".join(sorted(schema.METADATA))})":(?:{_SCALAR}),?)*\}}$"""


def typed(field: schema.Field, text: str) -> str:
    """Give the SQL that makes a field's column of its text."""
    if field.type.endswith("[]"):
        return f"CASE WHEN json_valid({text}) THEN try_cast({text}::JSON AS {field.type}) END"
    return _EXPRESSIONS.get(field.type, f"try_cast({{}} AS {field.type})").format(text)


@cache
def events_from(wanted: frozenset[Part], *, cleaned: bool) -> str:
    """Give the query that parses `given`: lines as they were written, or records once `cleaned`."""
    data, hashes = "data" in wanted, "hashes" in wanted
    lists = [field.wire for field in schema.DATA if field.wire and field.type.endswith("[]")]
    unread = [*([] if data else ["turnId", *lists]), *([] if hashes else ["prev"])]
    fields = [f.wire for f in schema.DATA if f.wire and (f.column or f.type != schema.TEXT)]
    shape = {name: "VARCHAR" for name in schema.ENVELOPE if name not in unread}
    inner = {name: "VARCHAR" for name in (*fields, *_ALSO_READ) if name not in unread}
    absent = unread if cleaned else [*unread, "line_hash", "secrets"]
    added = "".join(f", NULL::VARCHAR AS {name}" for name in absent)
    columns = ", ".join(
        f"{typed(field, f'{chr(34)}{field.wire}{chr(34)}')} AS {field.column}"
        for field in schema.DATA
        if field.column and field.column not in _BY_HAND
    )
    sql = fill(
        files(__package__).joinpath("events.sql").read_text("utf-8"),
        shape=json.dumps({**shape, "data": inner}),
        data=data,
        hashes=hashes,
        cleaned=cleaned,
        types=schema.TYPES,
        plain_data=_PLAIN_DATA,
        secret_hint=SECRET_HINT,
        position_bits=POSITION_BITS,
    )
    sql = sql.replace("$bad_numbers", _bad_numbers()).replace("$columns", columns)
    sql = sql.replace("$title", as_title_sql("coalesce(title, description)"))
    lines = f"SELECT *{added}{'' if cleaned else ', line AS position'} FROM given"
    return f"WITH lines AS ({lines}) FROM ({sql})"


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


def _odd_lines(db: duckdb.DuckDBPyConnection) -> Iterator[tuple[int, int, str, bool, bytes]]:
    # json() rewrites what DuckDB reads and Python does not, such as a trailing comma.
    with db.cursor() as reader:
        reader.execute(
            "SELECT source_id, line, sha256(odd), time_ns IS NULL AND type IS NOT NULL, "
            "encode(CASE WHEN json_valid(odd) THEN json(odd)::VARCHAR ELSE odd END) "
            "FROM parsed WHERE odd IS NOT NULL"
        )
        while rows := reader.fetchmany(2048):
            yield from rows


def _bad_numbers() -> str:
    # A cast alone would round 1.6 to 2.
    counts = [
        f"({name} IS NOT NULL AND (strlen({name}) NOT BETWEEN 1 AND 11 "
        f"OR ltrim({name}, '0123456789') <> ''))"
        for name in schema.COUNTS
    ]
    amounts = [
        f"({name} IS NOT NULL AND (try_cast({name} AS {schema.USD}) "
        f"BETWEEN 0 AND {records.MAX_USD - 1}.999999999) IS NOT TRUE)"
        for name in schema.AMOUNTS
    ]
    return " OR ".join(counts + amounts)
