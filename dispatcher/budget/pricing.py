"""Every question that the dispatcher asks of the prices, and what replies have taught it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction

import msgspec

from dispatcher.base.errors import Stop
from dispatcher.budget.calls import Bound, Charge, Receipt
from shp_trace.core.prices import Context, Mix, Price, Prices
from shp_trace.core.usage import Usage

STATED = "the provider"
_SETTINGS = ("service_tier", "speed", "region")
_MEDIA = ("audio", "image")
_OPEN_BILL = (
    "A reply from {} did not say which tier, speed, region or cache life was billed, so the "
    "dearest that was asked for was charged: settle each call with the provider's whole reply."
)


class Pricing:
    """One for each tree, so that what one child learns of a bill guards the rest."""

    def __init__(self, prices: Prices) -> None:
        self.prices = prices
        self._markups: dict[tuple[str, str | None], Fraction] = {}
        # What replies showed unasked is the account's setting.
        self._unasked: set[Context] = set()
        self.response_tokens: dict[str, int] = {}
        """The input and output of each response, for a request that goes on from it."""
        self.reasoning_tokens: dict[str, int] = {}
        """The most that each piece of reasoning can count, for a request that recalls it."""

    def require(self, kind: type[Stop], model: str, provider: str | None, now: int) -> None:
        """Raise for a model whose calls no cap could hold."""
        if not self.prices.rate(model, provider, at_ns=now):
            raise self._unpriced(kind, model, provider)

    def context_window(self, bound: Bound) -> int | None:
        """Give the most input that the model takes, if that is known."""
        return self.prices.context_window(bound.model, bound.provider)

    def worst_case(self, bound: Bound, sent: int, now: int) -> Callable[[int], int]:
        """Give the most that `sent` input tokens can cost, as a function of the output cap."""
        contexts = list(self._contexts(bound))
        # A body with audio or an image in it has that word. A false match only holds more.
        media = [m for m in _MEDIA if bound.hidden or bound.follows or m.encode() in bound.body]
        inputs = ["cache_read", "cache_write", *(f"input_{medium}" for medium in media)]
        inputs += ["cache_write_1h"] if bound.long_cache else []
        outputs = [f"output_{medium}" for medium in _MEDIA]
        rate = self.prices.dearest(
            bound.model,
            bound.provider,
            at_ns=now,
            input_tokens=sent,
            contexts=contexts,
            mix=Mix(sum(Mix[part.upper()] for part in (*inputs, *outputs))),
        )
        if rate is None:
            speed = next(filter(None, (context.speed for context in contexts)), None)
            raise self._unpriced(Stop, bound.model, bound.provider, speed)
        dearest = replace(
            rate,
            input=max(getattr(rate, part) for part in ("input", *inputs)),
            output=max(getattr(rate, part) for part in ("output", *outputs)),
        )
        markup = self._markups.get((bound.model, bound.provider), 1)
        return lambda cap: math.ceil(dearest.cost_nano(Usage(sent, cap * bound.replies)) * markup)

    def unbounded(self, bound: Bound, now: int) -> Iterator[str]:
        """Name each tier or region that may be billed above every rate that is known."""
        for context in self._contexts(bound):
            rates = [b.rate for b in self.prices.bands(context) if b.holds(now, 0)]
            plain = self.prices.rate(bound.model, bound.provider, at_ns=now)
            if rates and plain and rates[0].certainty not in (None, "at_most", plain.certainty):
                words = "-".join(filter(None, (context.service_tier, context.region)))
                yield f"the bill for {bound.model}-{words}, which has no rate of its own"

    def charge(self, bound: Bound, receipt: Receipt, now: int) -> Charge | None:
        """Give a reply's cost, or None if it has neither a stated one nor counts with a price."""
        self._learn(bound, receipt.usage or Usage())
        priced = self._priced(bound, receipt, now)
        if not receipt.stated_nano:  # Relays state 0 for a model whose price they lack.
            return priced
        if priced and priced.nano and not bound.unbounded:
            key = bound.model, bound.provider
            markup = Fraction(receipt.stated_nano, priced.nano)
            self._markups[key] = max(markup, self._markups.get(key, Fraction(1)))
        return Charge(receipt.stated_nano, source=STATED)

    def _contexts(self, bound: Bound) -> Iterator[Context]:
        """Give what a request asks for, and that with each setting that its host has shown."""
        asked = Context(bound.model, bound.provider or "", *_words(bound))
        yield asked
        for seen in sorted(self._unasked):
            if seen.provider == asked.provider:
                speed = seen.speed if seen.model == asked.model else ""  # Few models have two.
                yield asked._replace(
                    service_tier=asked.service_tier or seen.service_tier,
                    speed=asked.speed or speed,
                    region=asked.region or seen.region,
                )

    def _learn(self, bound: Bound, usage: Usage) -> None:
        pairs = zip(_words(usage), _words(bound), strict=True)
        if any(words := [shown if shown != asked else "" for shown, asked in pairs]):
            self._unasked.add(Context(bound.model, bound.provider or "", *words))

    def _priced(self, bound: Bound, receipt: Receipt, now: int) -> Charge | None:
        model = receipt.model or bound.model
        readings = list(_readings(bound, receipt, receipt.usage)) if receipt.usage else []
        found = [(self.prices.price(model, each, at_ns=now), each) for each in readings]
        steps = [self.prices.price(s.model or model, s.usage, at_ns=now) for s in receipt.steps]
        priced = [(price, usage) for price, usage in found if price]
        if not priced or not all(steps):
            return None
        price, usage = max(priced, key=lambda pair: pair[0].nano)
        parts: list[Price] = [price, *filter(None, steps)]
        rate = price.rate
        if any(other.nano < price.nano for other, _ in priced):
            rate = rate.doubted("at_most", _OPEN_BILL.format(model))
        for part in parts[1:]:
            rate = rate.doubted(part.rate.certainty, part.rate.advice)
        return Charge(
            sum(part.nano for part in parts),
            source=rate.source,
            list_nano=sum(part.list_nano for part in parts),
            certainty=rate.certainty,
            advice=rate.advice,
            usage=usage,
        )

    def _unpriced(
        self, kind: type[Stop], model: str, provider: str | None, speed: str | None = None
    ) -> Stop:
        reason = (
            f"The model {self.prices.why_unpriced(model, provider, speed)}, so no cap can hold. "
            "Give its rates in a price file (--prices); 0 is a price."
        )
        return kind("unpriced_model", reason, asked=f"model:{model}", limit="a price")


def _words(of: Bound | Usage) -> list[str]:
    return [getattr(of, name) or "" for name in _SETTINGS]


def _readings(bound: Bound, receipt: Receipt, usage: Usage) -> Iterator[Usage]:
    """Give a usage with what the request adds where the reply is silent, and as it stands."""
    usage = msgspec.structs.replace(usage, provider=bound.provider)
    silent = (name for name in _SETTINGS if name not in receipt.told and not getattr(usage, name))
    asked = {name: getattr(bound, name) for name in silent}
    if usage.cache_write_tokens and usage.cache_write_1h_tokens is None:
        usage.cache_write_1h_tokens = 0
        asked["cache_write_1h_tokens"] = usage.cache_write_tokens * bound.long_cache
    yield msgspec.structs.replace(usage, **asked)
    yield usage
