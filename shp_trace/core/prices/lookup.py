"""One answer to "what does this call cost", for the ledger and for SQL alike."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shp_trace.core.errors import InputError
from shp_trace.core.prices import doubts
from shp_trace.core.prices.file import PriceFile, read_price_file
from shp_trace.core.prices.names import host_of, spellings
from shp_trace.core.prices.rates import (
    EARLIEST,
    ENDLESS,
    RATE_PARTS,
    TOKEN_PARTS,
    Band,
    Context,
    Mix,
    Rate,
)
from shp_trace.core.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import Provider

    from shp_trace.core.prices.catalog import Entry
    from shp_trace.core.prices.listing import Listing

_PLAIN = Mix(0)
_ANY_CACHE = Mix.CACHE_READ | Mix.CACHE_WRITE | Mix.CACHE_WRITE_1H


class Price(NamedTuple):
    """What one call costs, after and before any discount, and at what rate."""

    nano: int
    list_nano: int
    rate: Rate


class Prices:
    """The rates in a price file, if one is given, and after them those of genai-prices.

    genai-prices is slow to import, so it is asked only for what the file does not answer.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.name = None if path is None else os.fspath(path)
        self.text, self.file = ("", PriceFile()) if path is None else read_price_file(Path(path))
        self._bands: dict[tuple[Context, Mix | None], list[Band]] = {}
        self._entries: dict[tuple[str, str], Entry | None] = {}

    @classmethod
    def from_text(cls, text: str, name: str | None) -> Prices:
        """Take the text of a price file that was kept elsewhere."""
        prices = cls()
        prices.name, prices.text, prices.file = name, text, PriceFile(text, name or "")
        return prices

    @cached_property
    def listing(self) -> Listing:
        """The price list in use. Its `source` names it, and needs no slow import."""
        from shp_trace.core.prices.listing import Listing

        return Listing()

    def load_list(self) -> None:
        """Do the slow import ahead of need, unless there is a file that may spare it."""
        if not self.text:
            with suppress(InputError):  # It is raised again if the list is needed.
                self.hosts()

    def price(self, model: str, usage: Usage, *, at_ns: int) -> Price | None:
        """Price one call, exactly as priced_calls.sql does."""
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        bands = self.bands(Context.of(model, usage), Mix.of(usage))
        rate = _holding(bands, at_ns, usage.input_tokens)
        return Price(rate.cost_nano(usage), rate.list_nano(usage), rate) if rate else None

    def rate(
        self, model: str, provider: str | None = None, *, at_ns: int, input_tokens: int = 0
    ) -> Rate | None:
        """Give the rate of a plain call of this size at this time."""
        return _holding(self.bands(Context(model, provider or "")), at_ns, input_tokens)

    def dearest(
        self,
        model: str,
        provider: str | None = None,
        *,
        at_ns: int,
        input_tokens: int = ENDLESS,
        contexts: Iterable[Context] = (),
        mix: Mix = _ANY_CACHE,
    ) -> Rate | None:
        """Give each part at its highest, for a call up to this size that starts at this time.

        The call may be plain or in any of `contexts`. If one of them has no rate, there is none.
        """
        an_hour_on = at_ns + 3600 * 10**9  # A call may end after a new price has begun.
        rates = []
        for context in (Context(model, provider or ""), *contexts):
            bands = self.bands(context, mix)
            if _holding(bands, at_ns, 0) is None:
                return None
            rates += [
                band.rate
                for band in bands
                if band.from_ns <= an_hour_on and at_ns < band.until_ns
                if band.from_tokens <= input_tokens
            ]
        parts = {part: max(getattr(rate, part) for rate in rates) for part in RATE_PARTS}
        least = min(rate.discount for rate in rates)
        return replace(Rate.of(parts, rates[0].source), discount=least)

    def bands(self, context: Context, mix: Mix | None = None) -> list[Band]:
        """List every rate in a context: as given, or fitted to a mix. With none, it is unpriced."""
        if (context, mix) not in self._bands:
            self._bands[context, mix] = (
                self._find(context)
                if mix is None
                else self.fitted(self.bands(context), context, mix)
            )
        return self._bands[context, mix]

    def fitted(self, bands: list[Band], context: Context, mix: Mix) -> list[Band]:
        """Fill in what calls of this mix need and these rates lack, and add the doubts."""
        needs = mix | (Mix.CACHE_WRITE_1H if Mix.UNSTATED_LIFE in mix else _PLAIN)

        def fit(band: Band) -> Band:
            listed = None
            if doubts.lacks(band.rate, needs):
                listed = _latest(self._listed(Context(context.model, context.provider)), band)
            return replace(band, rate=doubts.fitted(band.rate, context.model, mix, listed))

        return list(map(fit, bands))

    @property
    def has_discount(self) -> bool:
        return any((self.file.general_discount, *self.file.discounts.values()))

    def discount(self, model: str, provider: str | None = None) -> Decimal:
        """Give the share that is taken off a model's price at a host."""
        names, host = spellings(model), host_of(provider or "", model)
        if self.file.discounts and (entry := self.entry(model, provider)):
            names, host = [*names, entry.info.id], entry.host
        return self.file.discount(names, host)

    def entry(self, model: str, provider: str | None = None) -> Entry | None:
        """Give the list's entry for a model at a host."""
        from shp_trace.core.prices.catalog import find

        key = model, provider or ""
        if key not in self._entries:
            self._entries[key] = find(self.listing, *key)
        return self._entries[key]

    def hosts(self, provider: str = "") -> list[Provider]:
        """Give the list's providers, or the one of this name."""
        from shp_trace.core.prices.catalog import listed_host

        if not provider:
            return self.listing.snapshot.providers
        return list(filter(None, [listed_host(self.listing, host_of(provider))]))

    def context_window(self, model: str, provider: str | None = None) -> int | None:
        """Give the most input tokens that a model takes, if the file or the list says."""
        if own := self.file.context_window(model, host_of(provider or "", model)):
            return own
        entry = self.entry(model, provider)
        return entry.info.context_window if entry else None

    def why_unpriced(
        self, model: str, provider: str | None = None, speed: str | None = None
    ) -> str:
        """Say that a model has no price, and what the near match is, if any."""
        from shp_trace.core.prices.catalog import near_match

        context = Context(model, provider or "")
        if self.bands(context):
            if speed and not self.bands(context._replace(speed=speed)):
                return f"'{model}' has no price at that speed, which goes by '{model}-{speed}'"
            return f"'{model}' had no price at that time"
        if near := near_match(self.listing, model, context.provider):
            return f"'{model}' has no price (the nearest listed is '{near}')"
        host = host_of(context.provider, model)
        if host and self.entry(spellings(model)[-1]):
            return f"'{model}' has no price at {host}, and another host's is not used"
        return f"'{model}' has no price"

    def _find(self, context: Context) -> list[Band]:
        host = host_of(context.provider, context.model)
        own, words = self.file.bands(context, host)
        own_from_ns = own[0].from_ns if own else ENDLESS
        bands = self._in_region(self._scaled(own, context, words), context, words)
        if own_from_ns != EARLIEST:
            bands += [
                replace(band, until_ns=min(band.until_ns, own_from_ns))
                for band in self._in_region(self._listed(context), context, [])
                if band.from_ns < own_from_ns
            ]
        if not bands and not context.speed and context.model.endswith("-fast"):
            plain = context.model.removesuffix("-fast")
            return self.bands(context._replace(model=plain, speed="fast"))
        discount = self.discount(context.model, context.provider) if bands else Decimal(0)
        return _each(bands, lambda rate: replace(rate, discount=discount))

    def _listed(self, context: Context) -> list[Band]:
        entry = self.entry(context.model, context.provider)
        return entry.bands(context) if entry else []

    def _scaled(self, own: list[Band], context: Context, covered: list[str]) -> list[Band]:
        """Bring the file's rates to a tier or speed that their table's name does not cover."""
        left = {k: w for k in ("speed", "service_tier") if (w := getattr(context, k))}
        left = {key: word for key, word in left.items() if word not in covered}
        if not left or all(band.rate.is_free for band in own):
            return own
        there = self._listed(context)
        here = self._listed(context._replace(**dict.fromkeys(left, "")))
        bands = []
        for band in own:
            rate, new, old = band.rate, _latest(there, band), _latest(here, band)
            if new and old and (new.input, new.output) != (old.input, old.output):
                parts = [p for p in TOKEN_PARTS if p not in rate.missing and getattr(old, p)]
                rate = rate.with_parts(
                    {p: getattr(rate, p) * getattr(new, p) / getattr(old, p) for p in parts}
                )
                rate = doubts.in_proportion(rate, context, [*covered, *left.values()])
            elif "speed" in left:
                continue
            else:
                rate = doubts.at_unlisted_tier(rate, context)
            bands.append(replace(band, rate=rate))
        return bands

    def _in_region(self, bands: list[Band], context: Context, covered: list[str]) -> list[Band]:
        if not context.region or context.region in covered:
            return bands
        host = host_of(context.provider, context.model)
        return _each(bands, lambda r: r if r.is_free else doubts.in_region(r, context, host))


def _each(bands: list[Band], change: Callable[[Rate], Rate]) -> list[Band]:
    return [replace(band, rate=change(band.rate)) for band in bands]


def _holding(bands: list[Band], at_ns: int, input_tokens: int) -> Rate | None:
    return next((band.rate for band in bands if band.holds(at_ns, input_tokens)), None)


def _latest(listed: list[Band], during: Band) -> Rate | None:
    """Give the list's last rate for a small call within a band's period."""
    rates = [b.rate for b in listed if b.from_tokens == 0 and b.from_ns < during.until_ns]
    return rates[-1] if rates else None
