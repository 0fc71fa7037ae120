"""`explain`: where the money went and what drove it. Every figure is a shipped query's."""

from datetime import datetime
from typing import Any

import pyarrow as pa

from shp_trace.core.money import sum_of
from shp_trace.engine.model import Model

Row = dict[str, Any]

# Each list's key, its query, and how many of its rows fit on the screen.
BREAKDOWNS = {
    "token_kinds": ("spend_by_token_kind", 7),
    "models": ("spend_by_model", 4),
    "trees": ("spend_by_tree", 3),
    "children": ("spend_by_child", 3),
}
# The drivers' queries. Each row is a place, with `usd`, `certainty`, `calls`, `file` and `line`.
DRIVERS = """large_starts grown_context expired_cache broken_cache failed_children repeated_calls
    small_tasks""".split()
_MOST_PLACES = 3
_FIGURES = ["usd", "certainty"]


def explain(model: Model) -> Row:
    """Give the total, the dearest rows of each breakdown, and the drivers, largest first."""
    totals = model.rows("SELECT * FROM totals")[0]
    drivers = [driver for name in DRIVERS if (driver := _driver(model, name))]
    return {
        **{name: totals[name] for name in ("total_usd", "certainty", "calls")},
        **{key: _dearest(model, *source) for key, source in BREAKDOWNS.items()},
        "drivers": sorted(drivers, key=lambda driver: -(driver["usd"] or 0)),
    }


def _dearest(model: Model, name: str, most: int) -> Row:
    table = model.table(model.queries[name].sql)
    rows = _first(model, table, most)
    rest = [row for row in table.slice(most).select(_FIGURES).to_pylist() if row["usd"] != 0]
    return {
        "query": name,
        "rows": [row for row in rows if row["usd"] != 0],
        "more": len(rest),
        **{f"more_{name}": value for name, value in sum_of(rest).items()},
    }


def _driver(model: Model, name: str) -> Row | None:
    table = model.table(model.queries[name].sql)
    if not table.num_rows:
        return None
    return {
        "query": name,
        **sum_of(table.select(_FIGURES).to_pylist()),
        "calls": sum(table["calls"].to_pylist()),
        "agents": len(table["agent_id"].unique()),
        "places": _first(model, table, _MOST_PLACES),
    }


def _first(model: Model, table: pa.Table, count: int) -> list[Row]:
    zone = model.scope.zone
    return [
        {name: v.astimezone(zone) if isinstance(v, datetime) else v for name, v in row.items()}
        for row in table.slice(0, count).to_pylist()
    ]
