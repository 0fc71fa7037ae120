"""Finds a model in genai-prices, strictly, and lays its prices out as bands."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import genai_prices
from genai_prices import types
from genai_prices.data_snapshot import get_snapshot

from shp_trace.core.prices.names import spellings
from shp_trace.core.prices.rates import EARLIEST, ENDLESS, SECONDS_PER_DAY, Band, Rate, start_ns

SOURCE = f"genai-prices {genai_prices.__version__}"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TOKEN_PARTS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def catalog_bands(model: str, provider: str | None) -> list[Band]:
    """Give the bands of the entry that lists this very model, if there is one with rates."""
    names = spellings(model)
    for entry in _matches(model, provider):
        if _lists(entry, names):
            return list(_bands(entry))
    return []


def near_match(model: str, provider: str | None) -> str | None:
    """Name the entry that genai-prices' loose matching would have taken."""
    return next((entry.id for entry in _matches(model, provider) if any(_bands(entry))), None)


def _matches(model: str, provider: str | None) -> Iterator[types.ModelInfo]:
    # Emitters give providers that the catalog doesn't know, and names that imply one.
    bedrock = re.match(r"(?:bedrock[/:])?(?:[a-z-]+\.){1,2}[a-z]", model)
    implied = "aws" if bedrock else model.partition("/")[0]
    for provider_id in dict.fromkeys([provider or implied, implied, None]):
        for name in spellings(model):
            try:
                yield get_snapshot().find_provider_model(name, None, provider_id, None)[1]
            except LookupError:
                continue


def _lists(entry: types.ModelInfo, names: list[str]) -> bool:
    clauses = list(_leaves(entry.match))
    literals = [entry.id]
    for clause in clauses:
        if not isinstance(clause, types.ClauseRegex):
            literals.extend(vars(clause).values())
        elif any(re.fullmatch(clause.regex, name) for name in names):
            return True
    return any(name in names for literal in literals for name in spellings(literal.rstrip("@-")))


def _leaves(clause: types.MatchLogic) -> Iterator[types.MatchLogic]:
    if isinstance(clause, types.ClauseOr | types.ClauseAnd):
        for inner in clause.or_ if isinstance(clause, types.ClauseOr) else clause.and_:
            yield from _leaves(inner)
    else:
        yield clause


def _bands(entry: types.ModelInfo) -> Iterator[Band]:
    """Cut time at every edge of a price, and ask the catalog what holds inside each piece."""
    starts, seconds = {EARLIEST, ENDLESS}, {0, SECONDS_PER_DAY}
    for price in entry.prices if isinstance(entry.prices, list) else []:
        if isinstance(price.constraint, types.StartDateConstraint):
            starts.add(start_ns(price.constraint.start_date))
        elif price.constraint:
            for edge in (price.constraint.start_time, price.constraint.end_time):
                edge_ns = start_ns(datetime.combine(date(2000, 1, 1), edge))
                seconds.add(edge_ns // 10**9 % SECONDS_PER_DAY)
    for period in pairwise(sorted(starts)):
        for hours in pairwise(sorted(seconds)):
            moment = _EPOCH + timedelta(seconds=max(0, period[0]) // 10**9 + hours[0])
            for rate, tier in _tiers(entry.get_prices(moment), "embed" in entry.id):
                yield Band(rate, *period, *hours, *tier)


def _tiers(price: types.ModelPrice, no_output: bool) -> Iterator[tuple[Rate, tuple[int, int]]]:
    given = {part: getattr(price, f"{part}_mtok") for part in _TOKEN_PARTS}
    if no_output and given["output"] is None:
        given["output"] = Decimal(0)
    if given["input"] is None or given["output"] is None:
        return
    tiered = [value for value in given.values() if isinstance(value, types.TieredPrices)]
    edges = {0, ENDLESS, *(tier.start + 1 for value in tiered for tier in value.tiers)}
    for low, high in pairwise(sorted(edges)):
        parts = {
            part: types.calc_unit_price(value, 1, low, 1)
            for part, value in given.items()
            if value is not None
        }
        parts["per_call_usd"] = types.calc_unit_price(price.requests_kcount, 1, low, 1000)
        yield Rate.of(parts, SOURCE), (low, high)
