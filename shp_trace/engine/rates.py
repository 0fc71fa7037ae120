"""The `rates` table: prices resolved once for each context and mix, so that SQL can multiply.

A row with no `mix` is a rate as its source gave it, with nulls for what that lacked. No call joins
it: a store keeps it to price a later call of another mix. Stores of format 1 have only such rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shp_trace.core.prices import Context, Mix, Prices, Rate
from shp_trace.core.prices.rates import EARLIEST, ENDLESS, RATE_PARTS, SECONDS_PER_DAY, Band
from shp_trace.engine import catalog
from shp_trace.engine.catalog import Query

Row = dict[str, Any]
_RANGES = ("from_ns", "until_ns", "from_second", "until_second", "from_tokens", "until_tokens")
_ALWAYS = (EARLIEST, ENDLESS, 0, SECONDS_PER_DAY)
_TERMS = ("discount", "source", "certainty", "advice")
RATES = pa.schema(
    {
        **dict.fromkeys(Context._fields, pa.string()),
        "mix": pa.int32(),
        **dict.fromkeys(_RANGES, pa.int64()),
        "timeless": pa.bool_(),
        **dict.fromkeys(RATE_PARTS, pa.decimal128(19, 9)),
        "discount": pa.decimal128(7, 6),
        **dict.fromkeys(_TERMS[1:], pa.string()),
    }
)


def pricing_queries(name: str, calls: str) -> dict[str, Query]:
    """Give `priced_calls` under another name, over other calls and the table `{name}_rates`."""
    model = catalog.folder("model")
    counted = model["counted_calls"].sql.replace("FROM unstated_calls", f"FROM {calls}")
    priced = model["priced_calls"].sql.replace("FROM counted_calls", f"FROM {name}_counted")
    texts = {f"{name}_counted": counted, name: priced.replace("JOIN rates", f"JOIN {name}_rates")}
    return {each: Query(each, sql) for each, sql in texts.items()}


def wanted_sql(counted: str) -> str:
    """Ask which rates the calls in a table like `counted_calls` need."""
    context = ", ".join(f"coalesce({name}, '') AS {name}" for name in Context._fields)
    return (
        f"SELECT DISTINCT {context}, mix FROM {counted} "
        "WHERE model IS NOT NULL AND input_tokens IS NOT NULL"
    )


def rates_table(prices: Prices, wanted: Iterable[Row], known: pa.Table | None = None) -> pa.Table:
    """Give the rates that a store kept, if any, and those that `wanted` needs beyond them."""
    rows = _current(known)
    have = {(_context(row), row["mix"]) for row in rows}
    given: defaultdict[Context, list[Band]] = defaultdict(list)
    for row in rows:
        if row["mix"] is None:
            given[_context(row)].append(_band(row))
    for context, mix in sorted({(_context(row), row["mix"]) for row in wanted} - have):
        if context not in given:
            given[context] = prices.bands(context)
            rows += _rows(context, None, given[context])
        rows += _rows(context, mix, prices.fitted(given[context], context, Mix(mix)))
    return pa.Table.from_pylist(rows, RATES)


def with_new_prices(known: pa.Table, prices: Prices, from_ns: int) -> pa.Table:
    """Keep the known rates for calls before `from_ns`, and take those of `prices` after it."""
    old = _current(known)
    rows = [row | {"until_ns": min(row["until_ns"], from_ns)} for row in old]
    for context, mix in dict.fromkeys((_context(row), row["mix"]) for row in old):
        new = _rows(context, mix, prices.bands(context, None if mix is None else Mix(mix)))
        rows += [row | {"from_ns": max(row["from_ns"], from_ns), "timeless": False} for row in new]
    return pa.Table.from_pylist([row for row in rows if row["from_ns"] < row["until_ns"]], RATES)


def _current(known: pa.Table | None) -> list[Row]:
    """Give a store's rows with the columns that it was written without."""
    blank = dict.fromkeys(RATES.names) | dict.fromkeys(Context._fields, "") | {"discount": 0}
    rows = [] if known is None else known.to_pylist()
    return [blank | {k: value for k, value in row.items() if value is not None} for row in rows]


def _context(row: Row) -> Context:
    return Context(*(row[name] for name in Context._fields))


def _band(row: Row) -> Band:
    rate = Rate.of({part: row[part] for part in RATE_PARTS if row[part] is not None}, row["source"])
    rate = replace(rate, **{name: row[name] for name in _TERMS})
    return Band(rate, *(row[name] for name in (*_RANGES, "timeless")))


def _rows(context: Context, mix: int | None, bands: list[Band]) -> Iterator[Row]:
    for band in bands:
        rate = band.rate
        yield {
            **context._asdict(),
            "mix": mix,
            **{name: getattr(band, name) for name in _RANGES},
            "timeless": band.timeless or tuple(getattr(band, n) for n in _RANGES[:4]) == _ALWAYS,
            **(rate.given if mix is None else {part: getattr(rate, part) for part in RATE_PARTS}),
            **{name: getattr(rate, name) for name in _TERMS},
        }
