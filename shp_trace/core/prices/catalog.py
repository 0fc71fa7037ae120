"""Finds a model in genai-prices, strictly and at its own host, and lays its prices out as bands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import genai_prices
from genai_prices import types
from genai_prices.data_snapshot import find_provider_by_id

from shp_trace.core.prices import doubts
from shp_trace.core.prices.listing import Listing
from shp_trace.core.prices.names import WIRE_FORMATS, host_of, spellings
from shp_trace.core.prices.rates import (
    EARLIEST,
    ENDLESS,
    SECONDS_PER_DAY,
    STAND_INS,
    TOKEN_PARTS,
    Band,
    Context,
    Rate,
    start_ns,
)

SOURCE = f"genai-prices {genai_prices.__version__}"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_KEYS = {
    **{f"{part}_mtok": part for part in TOKEN_PARTS},
    "web_searches_kcount": "web_search",
    "storage_searches_kcount": "file_search",
    "requests_kcount": "per_call_usd",
}
# Models that only their maker serves, and that the list does not know by their names alone.
_ALSO_MAKES = {
    "openai": r"text-embedding-(?:3|ada)|chatgpt-|codex-mini|computer-use",
    "cohere": r"(?:embed|rerank)-v\d",
}
# These return vectors or scores. Any other model with no output rate may just lack it.
_NO_OUTPUT = re.compile(r"embed|rerank|\b(?:bge|gte|voyage)-", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """A model in the list, and the host that it was looked up for."""

    info: types.ModelInfo
    host: str
    source: str
    takes_context: bool
    """False where a host borrows another's entry: the list then ignores tiers and speeds."""
    assumed: bool = False
    """The call names no host that we can trust, and this is the maker's entry."""

    def bands(self, context: Context) -> list[Band]:
        """Give the rates at this tier and speed. Where the list lacks the speed there are none."""
        return list(_bands(self, context))


def find(listing: Listing, model: str, provider: str) -> Entry | None:
    """Give the entry that lists this very model at this host."""
    names = spellings(model)
    return next((e for e in _matches(listing, model, provider) if _lists(e.info, names)), None)


def near_match(listing: Listing, model: str, provider: str) -> str | None:
    """Name the entry that genai-prices' loose matching would have taken."""
    entries = _matches(listing, model, provider)
    return next((entry.info.id for entry in entries if entry.bands(Context(model))), None)


def listed_host(listing: Listing, host: str) -> types.Provider | None:
    """Give the list's provider for a name that `host_of` gave."""
    name = "google" if host == "vertex" else host
    return find_provider_by_id(listing.snapshot.providers, name) if name else None


def _matches(listing: Listing, model: str, provider: str) -> Iterator[Entry]:
    providers, names = listing.snapshot.providers, spellings(model)
    host = host_of(provider, model)
    stated = listed_host(listing, host)
    hosts = [stated] if stated else []
    if not host or host in WIRE_FORMATS:
        makers = (p for name in names for p in providers if _makes(p, name) and p is not stated)
        hosts += list(makers)[:1]
    for each in hosts:
        for name in names:
            if info := each.find_model(name, all_providers=providers):
                own = any(info is listed for listed in each.models)
                at = host if host == "vertex" else each.id
                yield Entry(info, at, listing.source, own, bool(host) and each is not stated)


def _makes(provider: types.Provider, name: str) -> bool:
    if re.match(_ALSO_MAKES.get(provider.id, "(?!)"), name):
        return True
    return bool(provider.model_match and provider.model_match.is_match(name))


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


def _bands(entry: Entry, context: Context) -> Iterator[Band]:
    """Ask the list what holds inside each piece of time."""
    info, tier = entry.info, context.service_tier
    if entry.host == "vertex" and "Vertex AI pricing is separate" in (info.price_comments or ""):
        # The later prices are those of another model, to which only the Gemini API reroutes.
        info = replace(info, prices=info.get_prices(_EPOCH), price_variants=None)
    asked = {"processing" if tier == "batch" else "service_tier": tier, "speed": context.speed}
    asked = {key: word for key, word in asked.items() if word and entry.takes_context}
    variants = [v for v in info.price_variants or () if v.when.items() <= asked.items()]
    for period, hours in _pieces(
        [*(info.prices if isinstance(info.prices, list) else ()), *variants]
    ):
        moment = _EPOCH + timedelta(seconds=max(0, period[0]) // 10**9 + hours[0])
        active = (v for v in variants if not v.constraint or v.constraint.active(moment))
        listed = {key for variant in active for key in variant.when}
        if context.speed and "speed" not in listed:
            continue
        for rate, size in _sizes(entry, info.get_prices(moment, asked)):
            if tier and not listed - {"speed"}:
                rate = doubts.at_unlisted_tier(rate, context)
            yield Band(_at_host(rate, entry, context), *period, *hours, *size)


def _pieces(
    prices: list[types.ConditionalPrice | types.PriceVariant],
) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """Cut time, and the day, at every edge of a price."""
    starts, seconds = {EARLIEST, ENDLESS}, {0, SECONDS_PER_DAY}
    for price in prices:
        if isinstance(price.constraint, types.StartDateConstraint):
            starts.add(start_ns(price.constraint.start_date))
        elif price.constraint:
            for edge in (price.constraint.start_time, price.constraint.end_time):
                edge_ns = start_ns(datetime.combine(date(2000, 1, 1), edge))
                seconds.add(edge_ns // 10**9 % SECONDS_PER_DAY)
    return [(a, b) for a in pairwise(sorted(starts)) for b in pairwise(sorted(seconds))]


def _sizes(entry: Entry, price: types.ModelPrice) -> Iterator[tuple[Rate, tuple[int, int]]]:
    listed = {key: value for key, value in vars(price).items() if value is not None}
    given = {_KEYS[key]: value for key, value in listed.items() if key in _KEYS}
    if _NO_OUTPUT.search(entry.info.id):
        given.setdefault("output", Decimal(0))
    if "input" not in given or "output" not in given:
        return
    tiered = [value for value in given.values() if isinstance(value, types.TieredPrices)]
    edges = {0, ENDLESS, *(tier.start + 1 for value in tiered for tier in value.tiers)}
    for low, high in pairwise(sorted(edges)):
        parts = {
            part: types.calc_unit_price(value, 1, low, 1000 if part == "per_call_usd" else 1)
            for part, value in given.items()
        }
        rate = Rate.of(parts, entry.source)
        rate = rate.with_parts({part: getattr(rate, part) for part in _same_as_text(entry, rate)})
        if others := sorted(listed.keys() - _KEYS.keys()):
            rate = doubts.with_other_units(rate, entry.info.id, others)
        yield rate, (low, high)


def _same_as_text(entry: Entry, rate: Rate) -> list[str]:
    """The list leaves out both the rates that it lacks and those that do not differ. Tell which."""
    name, parts = entry.info.id, ["input_image"]
    if "claude" not in name:
        parts.append("cache_write")
    if "gemini" in name:
        parts += ["input_audio", "output_audio"]
    if "image" in name:
        parts.append("output_image")
    if "cache_read" not in rate.missing:
        for medium in ("audio", "image"):
            part = f"input_{medium}"
            if part in parts and getattr(rate, part) == getattr(rate, STAND_INS[part]):
                parts.append(f"cache_{medium}_read")
    return parts


def _at_host(rate: Rate, entry: Entry, context: Context) -> Rate:
    if entry.assumed:
        return doubts.at_assumed_host(rate, context, entry.host)
    if entry.host == "vertex" and entry.info.id.startswith("gemini"):
        return doubts.on_vertex(rate, context)
    return rate
