"""`spend`: the charges grouped by any keys, and set against the period before."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from shp_trace.core.errors import InputError
from shp_trace.engine import catalog
from shp_trace.engine.model import Model
from shp_trace.engine.scope import Scope, to_ns

_COLUMNS = {
    **{key: key for key in "agent model provider project principal task definition".split()},
    "outcome": "outcome",
    "basis": "basis",
    "tree": "tree_id",
    "trace": "trace_id",
}
_PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m"}
_LABEL = "label:"
KEYS = [*_COLUMNS, *_PERIODS, f"{_LABEL}NAME"]

# No time zone in use has an offset that is not a whole number of these.
_QUARTER_HOUR_NS = 900 * 10**9
_MONEY = pa.decimal128(38, 9)
LEFT_OUT = ("unpriced_calls", "unknown_calls", "unknown_cost_agents")


def parse_keys(given: str | Iterable[str]) -> list[str]:
    """Check keys, given one by one or with commas between them."""
    texts = [given] if isinstance(given, str) else given
    keys = list(dict.fromkeys(key.strip() for text in texts for key in text.split(",")))
    for key in keys:
        if key not in KEYS and not (key.startswith(_LABEL) and key != _LABEL):
            raise InputError(f"Spend cannot be grouped by {key!r}. Use: {', '.join(KEYS)}.")
    if not keys:
        raise InputError(f"Name a key to group by: {', '.join(KEYS)}.")
    return keys


def spend(model: Model, keys: Sequence[str], *, compare: bool = False) -> pa.Table:
    """Give a row for each mix of keys: in order of time, then dearest first."""
    if not compare:
        return _grouped(model, keys, model.scope)
    if _PERIODS.keys() & set(keys):
        raise InputError("Two periods have no day or month in common. Compare by other keys.")
    before = previous_period(model.scope)
    model.widen(replace(model.scope, since_ns=before.since_ns))
    return _compared(keys, _grouped(model, keys, model.scope), _grouped(model, keys, before))


def totals(rows: pa.Table) -> dict[str, Any]:
    """Add up the figures of `spend`'s rows."""
    names = rows.column_names[rows.column_names.index("usd") :]
    columns = rows.select([name for name in names if not name.endswith("certainty")]).to_pydict()
    sums = {name: sum(v for v in values if v is not None) for name, values in columns.items()}
    return sums | ({"unknown_max_usd": None} if None in columns["unknown_max_usd"] else {})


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


def _grouped(model: Model, keys: Sequence[str], scope: Scope) -> pa.Table:
    # Users' names never enter the SQL: keys are numbered, and labels are looked up in a table.
    periods, labels = [k for k in keys if k in _PERIODS], [k for k in keys if k.startswith(_LABEL)]
    joins = ""
    if periods:
        model.engine.put("calendar", _calendar(model, scope))
        joins += f" LEFT JOIN calendar d ON c.time_ns // {_QUARTER_HOUR_NS} = d.quarter_hour"
    if labels:
        model.engine.put("label_values", _label_values(model, labels))
        joins += " LEFT JOIN label_values l ON c.labels = l.labels"
    columns = {
        **{key: f"c.{column}" for key, column in _COLUMNS.items()},
        **{key: f"d.{key}" for key in periods},
        **{key: f"l.value_{index}" for index, key in enumerate(labels)},
    }
    chosen = [columns[key] for key in keys]
    places = [str(place) for place in range(1, len(keys) + 1)]
    order = [places[keys.index(key)] for key in periods] + [f"{len(keys) + 1} DESC", *places]
    rows = model.table(
        f"SELECT {', '.join(chosen)}, "
        "CASE WHEN count(usd) = count(*) OR sum(usd) > 0 THEN sum(usd) END AS usd, "
        f"{catalog.text('measures.sql')}\nFROM all_charges c{joins} "
        f"WHERE {scope.condition('c.time_ns')} GROUP BY {', '.join(chosen)} "
        f"ORDER BY {', '.join(f'{term} NULLS LAST' for term in order)}"
    )
    return rows.rename_columns([*keys, *rows.column_names[len(keys) :]])


def _calendar(model: Model, scope: Scope) -> pa.Table:
    quarters = model.table(
        f"SELECT DISTINCT time_ns // {_QUARTER_HOUR_NS} FROM all_charges WHERE time_ns IS NOT NULL"
    ).column(0)
    moments = [scope.local(quarter * _QUARTER_HOUR_NS) for quarter in quarters.to_pylist()]
    named = {
        key: pa.array([moment.strftime(form) for moment in moments], pa.string())
        for key, form in _PERIODS.items()
    }
    return pa.table({"quarter_hour": quarters, **named})


def _label_values(model: Model, keys: Sequence[str]) -> pa.Table:
    texts = model.table("SELECT DISTINCT labels FROM all_charges").column(0).drop_null()
    maps = [parse_labels(text) for text in texts.to_pylist()]
    values = {
        f"value_{index}": pa.array([each.get(key[len(_LABEL) :]) for each in maps], pa.string())
        for index, key in enumerate(keys)
    }
    return pa.table({"labels": texts, **values})


def parse_labels(text: str | None) -> dict[str, str]:
    """Read a tree's labels. Text that is no JSON object holds none."""
    with suppress(ValueError, AttributeError, RecursionError):
        return {k: str(v) for k, v in json.loads(text or "{}").items() if v is not None}
    return {}


def _compared(keys: Sequence[str], now: pa.Table, before: pa.Table) -> pa.Table:
    nothing = dict.fromkeys(now.column_names[len(keys) :], 0) | {"certainty": "exact"}
    earlier = {tuple(row[key] for key in keys): row for row in before.to_pylist()}
    pairs = [(r, earlier.pop(tuple(r[key] for key in keys), nothing)) for r in now.to_pylist()]
    pairs += [(row | nothing, row) for row in earlier.values()]
    added = {
        "previous_usd": _MONEY,
        "previous_calls": pa.int64(),
        "previous_left_out": pa.int64(),
        "change_usd": _MONEY,
        "more_calls_usd": _MONEY,
        "dearer_calls_usd": _MONEY,
        "previous_certainty": pa.string(),
    }
    schema = pa.schema([*now.schema, *(pa.field(name, kind) for name, kind in added.items())])
    return pa.Table.from_pylist([row | _change(row, was) for row, was in pairs], schema)


def _change(now: dict[str, Any], was: dict[str, Any]) -> dict[str, Any]:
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
