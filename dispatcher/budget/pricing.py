"""Every question that the dispatcher asks of the prices, and what replies have taught it."""

import math
from collections.abc import Callable
from fractions import Fraction

from dispatcher.base.errors import Stop
from dispatcher.budget.calls import Bound, Charge, Receipt
from shp_trace.core.prices import Prices, Tokens
from shp_trace.core.usage import Usage

STATED = "the provider"


class Pricing:
    """One for each tree, so that what one child learns of a bill guards the rest."""

    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        self._markups: dict[tuple[str, str | None], Fraction] = {}
        self.response_tokens: dict[str, int] = {}
        """The input and output of each response, for a request that goes on from it."""

    def require(self, kind: type[Stop], model: str, provider: str | None, now: int) -> None:
        """Raise for a model whose calls no cap could hold."""
        if not self._prices.rate(model, provider, at_ns=now):
            raise self._unpriced(kind, model, provider)

    def context_window(self, bound: Bound) -> int | None:
        """Give the most input that the model takes, if that is known."""
        return self._prices.context_window(bound.model, bound.provider)

    def worst_case(self, bound: Bound, sent: int, now: int) -> Callable[[int], int]:
        """Give the most that `sent` input tokens can cost, as a function of the output cap."""
        rate = self._prices.dearest(bound.model, bound.provider, at_ns=now, input_tokens=sent)
        if rate is None:
            raise self._unpriced(Stop, bound.model, bound.provider)
        markup = self._markups.get((bound.model, bound.provider), 1)
        caches = ((0, 0, 0), (sent, 0, 0), (0, sent, sent * bound.long_cache))

        def cost(output: int) -> int:
            mixes = (Tokens(sent, output * bound.replies, *cache) for cache in caches)
            return math.ceil(max(map(rate.cost_nano, mixes)) * markup)

        return cost

    def charge(self, bound: Bound, receipt: Receipt, now: int) -> Charge | None:
        """Give a reply's cost, or None if it has neither a stated one nor counts with a price."""
        parts = [(bound.model, receipt.usage)]
        parts += [(step.model or bound.model, step.usage) for step in receipt.steps]
        costs = [self._price(model, bound.provider, usage, now) for model, usage in parts]
        priced = None
        if costs[0] and all(costs):
            priced = Charge(sum(cost.nano for cost in costs if cost), source=costs[0].source)
        if not receipt.stated_nano:  # Relays state 0 for a model whose price they lack.
            return priced
        if priced and priced.nano and not bound.unbounded:
            key = bound.model, bound.provider
            markup = Fraction(receipt.stated_nano, priced.nano)
            self._markups[key] = max(markup, self._markups.get(key, Fraction(1)))
        return Charge(receipt.stated_nano, source=STATED)

    def _price(
        self, model: str, provider: str | None, usage: Usage | None, now: int
    ) -> Charge | None:
        if not usage or usage.input_tokens is None or usage.output_tokens is None:
            return None
        rate = self._prices.rate(model, provider, at_ns=now, input_tokens=usage.input_tokens)
        cache = (usage.cache_read_tokens, usage.cache_write_tokens, usage.cache_write_1h_tokens)
        tokens = Tokens(usage.input_tokens, usage.output_tokens, *(each or 0 for each in cache))
        return Charge(rate.cost_nano(tokens), source=rate.source) if rate else None

    def _unpriced(self, kind: type[Stop], model: str, provider: str | None) -> Stop:
        reason = (
            f"The model {self._prices.why_unpriced(model, provider)}, so no cap can hold. "
            "Give its rates in a price file (--prices); 0 is a price."
        )
        return kind("unpriced_model", reason, asked=f"model:{model}", limit="a price")
