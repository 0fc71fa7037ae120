"""The parts of the report that are about all trees together."""

from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from shp_trace.analysis.compare import LEFT_OUT
from shp_trace.analysis.spend import Spending, parse_labels
from shp_trace.core.money import certainty_of, sum_of
from shp_trace.engine.model import Model
from shp_trace.output.amounts import amount
from shp_trace.output.names import key_text
from shp_trace.output.rows import Row

MOST_ROWS = 200
_MOST_LABELS, _MOST_SERIES, _MOST_DAYS = 4, 6, 92


def breakdowns(spending: Spending, keys: list[str]) -> list[Row]:
    """Give spend by agent and by model, and by each other key that tells trees apart."""
    tables = []
    for key in keys:
        rows = spending.by([key]).to_pylist()
        if key in ("owner", "agent", "model") or len(rows) > 1:
            rest = rows[MOST_ROWS:]
            tables.append(
                {
                    "key": key,
                    "title": key.removeprefix("label:"),
                    "rows": rows[:MOST_ROWS],
                    "rest": {"rows": len(rest), **sum_of(rest)},
                }
            )
    return tables


def over_time(spending: Spending, tables: list[Row]) -> Row | None:
    """Give the chart of spend by day, or by month where days would be too many."""
    by_day = spending.by(["day"])
    days = [date.fromisoformat(day) for day in by_day["day"].to_pylist() if day]
    if not days:
        return None
    between = [days[0] + timedelta(n) for n in range((days[-1] - days[0]).days + 1)]
    unit = "day" if len(between) <= _MOST_DAYS else "month"
    names = list(dict.fromkeys(day.isoformat()[: 10 if unit == "day" else 7] for day in between))
    totals = by_day if unit == "day" else spending.by([unit])
    rows = [row | {"period": row[unit]} for row in totals.to_pylist() if row[unit]]
    chart = {
        "periods": names,
        # A period whose calls have no price must not look like one with no calls.
        "gaps": [row["period"] for row in rows if any(row[name] for name in LEFT_OUT)],
        "series": {table["key"]: _series(spending, unit, table) for table in tables},
    }
    return {"unit": unit, "periods": names, "rows": rows, "chart": chart}


def _series(spending: Spending, unit: str, table: Row) -> list[Row]:
    key = table["key"]
    named = [row[key] for row in table["rows"] if row[key] is not None and row["usd"]][
        :_MOST_SERIES
    ]
    sums: dict[Any, dict[str, Decimal]] = {
        name: defaultdict(Decimal) for name in (*named, None, ...)
    }
    certainties: dict[tuple[Any, str], set[str]] = defaultdict(set)
    for row in spending.by([unit, key]).to_pylist():
        name = row[key] if row[key] in sums else ...
        certainties[name, row[unit]].add(row["certainty"])
        if row[unit] and row["usd"]:
            sums[name][row[unit]] += row["usd"]
    rests = {None: key_text(key, None), ...: "others"}
    return [
        {
            "name": rests.get(name, name),
            "rest": {None: "none", ...: "others"}.get(name),
            "periods": list(amounts),
            "usd": list(amounts.values()),
            "shown": [
                amount(usd, certainty_of(certainties[name, at])) for at, usd in amounts.items()
            ],
        }
        for name, amounts in sums.items()
        if amounts
    ]


def label_keys(model: Model) -> list[str]:
    uses: dict[str, int] = defaultdict(int)
    for row in model.rows("SELECT labels, count(*) AS trees FROM trees GROUP BY labels"):
        for name in parse_labels(row["labels"]):
            uses[name] += row["trees"]
    commonest = sorted(uses, key=lambda name: (-uses[name], name))[:_MOST_LABELS]
    return [f"label:{name}" for name in commonest]
