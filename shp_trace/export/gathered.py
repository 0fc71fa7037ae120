"""Makes a mapping's input of what records.sql says of one span."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from shp_trace.otel.genai import SHAPES
from shp_trace.otel.span import Facts, Record

Row = dict[str, Any]

_IDS = "run_id turn_id tree_id parent_run_id recorded_span_id recorded_parent_id".split()
# The keys whose values stay in a form, whatever the mapping.
DECIDING = frozenset({"type", "outcome", "code", "basis"})


class Gathered(NamedTuple):
    """All that a mapping needs for one span. It is `settled` once nothing in it can change."""

    records: list[Record]
    facts: Facts
    settled: bool


def gathered(rows: list[Row], times_ns: Iterable[int]) -> Gathered:
    known: Row = {}
    records = []
    for row, time_ns in zip(rows, times_ns, strict=False):
        known = row if "in_open_turn" in row else known
        records.append(Record(row["type"], time_ns, row["data"], *map(row.get, _IDS)))
    get = known.get
    facts = Facts(
        get("caller"), get("outcome"), get("code"), get("basis"), get("usd"), get("unknown_max_usd")
    )
    facts.unfinished = facts.outcome == "unfinished" if facts.outcome else not _has_ended(records)
    return Gathered(records, facts, not (facts.unfinished or get("in_open_turn")))


def _has_ended(records: list[Record]) -> bool:
    shape = None
    for record in reversed(records):
        shape = SHAPES.get(record.type, shape)
        if record.type == "error" or (shape and record.type == shape.closed_by):
            return True
    return shape is None or shape.closed_by == "mcp.request"
