"""Sets the rows of `spend` against those of the period before, or against the actual cost."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from shp_trace.core.errors import InputError
from shp_trace.engine.scope import Scope, to_ns

Row = dict[str, Any]
LEFT_OUT = ("unpriced_calls", "unknown_calls", "unknown_cost_agents")
CHANGES = ("change_usd", "more_calls_usd", "dearer_calls_usd")
_MONEY = pa.decimal128(38, 9)


def previous_period(scope: Scope) -> Scope:
    """Give as many whole months or days again, or else as much time, ending where it begins."""
    if scope.since_ns is None or scope.until_ns is None:
        raise InputError("To compare with the period before, give both --since and --until.")
    since, until = scope.local(scope.since_ns), scope.local(scope.until_ns)
    start_ns = 2 * scope.since_ns - scope.until_ns
    if since.time() == until.time() == time():
        # Arithmetic within one zone is by the wall clock, so a day may have 23 hours.
        start = since - (until - since)
        if since.day == until.day == 1:
            months = 2 * (since.year * 12 + since.month) - (until.year * 12 + until.month) - 1
            start = since.replace(year=months // 12, month=months % 12 + 1)
        start_ns = to_ns(start)
    return replace(scope, since_ns=start_ns, until_ns=scope.since_ns)


def against_previous(keys: Sequence[str], now: pa.Table, before: pa.Table) -> pa.Table:
    added = {
        "previous_usd": _MONEY,
        "previous_calls": pa.int64(),
        "previous_left_out": pa.int64(),
        **dict.fromkeys(CHANGES, _MONEY),
        "previous_certainty": pa.string(),
    }
    return _table([row | _change(row, was) for row, was in _pairs(keys, now, before)], now, added)


def against_actual(keys: Sequence[str], estimate: pa.Table, actual: pa.Table) -> pa.Table:
    rows = [
        row | {"actual_usd": real["usd"], "actual_certainty": real["certainty"]}
        for row, real in _pairs(keys, estimate, actual)
    ]
    return _table(rows, estimate, {"actual_usd": _MONEY, "actual_certainty": pa.string()})


def _pairs(keys: Sequence[str], one: pa.Table, other: pa.Table) -> list[tuple[Row, Row]]:
    nothing = dict.fromkeys(one.column_names[len(keys) :], 0) | {"certainty": "exact"}
    others = {tuple(row[key] for key in keys): row for row in other.to_pylist()}
    pairs = [(r, others.pop(tuple(r[key] for key in keys), nothing)) for r in one.to_pylist()]
    return pairs + [(row | nothing, row) for row in others.values()]


def _table(rows: list[Row], like: pa.Table, added: dict[str, pa.DataType]) -> pa.Table:
    return pa.Table.from_pylist(rows, pa.schema([*like.schema, *added.items()]))


def _change(now: Row, was: Row) -> Row:
    previous = {
        "previous_usd": was["usd"],
        "previous_calls": was["calls"],
        "previous_left_out": sum(was[name] for name in LEFT_OUT),
        "previous_certainty": was["certainty"],
    }
    if now["usd"] is None or was["usd"] is None:
        return previous
    calls, calls_before = (
        r["calls"] - r["unpriced_calls"] - r["unknown_calls"] for r in (now, was)
    )
    change = more = now["usd"] - was["usd"]
    if calls_before > 0:
        # The extra calls at the old average; the rest of the change is in the average.
        more = (Decimal(was["usd"]) * (calls - calls_before) / calls_before).quantize(
            Decimal("1e-9")
        )
    return previous | {
        "change_usd": change,
        "more_calls_usd": more,
        "dearer_calls_usd": change - more,
    }
