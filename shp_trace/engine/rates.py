"""The `rates` table: each model's prices, resolved once so that SQL can multiply."""

from collections.abc import Iterable

import pyarrow as pa

from shp_trace.core.prices import Prices
from shp_trace.core.prices.rates import EARLIEST, ENDLESS, RATE_PARTS, SECONDS_PER_DAY

_RANGES = ("from_ns", "until_ns", "from_second", "until_second", "from_tokens", "until_tokens")
_ALWAYS = (EARLIEST, ENDLESS, 0, SECONDS_PER_DAY)
RATES = pa.schema(
    {
        "model": pa.string(),
        "provider": pa.string(),
        **dict.fromkeys(_RANGES, pa.int64()),
        "timeless": pa.bool_(),
        **dict.fromkeys(RATE_PARTS, pa.decimal128(19, 9)),
        "source": pa.string(),
    }
)


def rates_table(prices: Prices, models: Iterable[tuple[str, str]]) -> pa.Table:
    """Give every band of each model and provider. No provider is the empty text."""
    rows = [
        {
            "model": model,
            "provider": provider,
            **{name: getattr(band, name) for name in _RANGES},
            "timeless": tuple(getattr(band, name) for name in _RANGES[:4]) == _ALWAYS,
            **{name: getattr(band.rate, name) for name in (*RATE_PARTS, "source")},
        }
        for model, provider in models
        for band in prices.bands(model, provider or None)
    ]
    return pa.Table.from_pylist(rows, RATES)


def with_new_prices(known: pa.Table, prices: Prices, from_ns: int) -> pa.Table:
    """Keep the known rates for calls before `from_ns`, and take those of `prices` after it."""
    old = known.to_pylist()
    new = rates_table(prices, {(row["model"], row["provider"]) for row in old}).to_pylist()
    rows = [row | {"until_ns": min(row["until_ns"], from_ns)} for row in old]
    rows += [row | {"from_ns": max(row["from_ns"], from_ns), "timeless": False} for row in new]
    return pa.Table.from_pylist([row for row in rows if row["from_ns"] < row["until_ns"]], RATES)
