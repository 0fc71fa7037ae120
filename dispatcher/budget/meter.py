"""Holds the worst case of each of an agent's model calls, and then books what it cost."""

from bisect import bisect_left
from collections.abc import Callable

from dispatcher.base.errors import Stop
from dispatcher.budget.account import Account, Hold
from dispatcher.budget.calls import Bound, Charge, Receipt
from dispatcher.budget.ledger import MIN_OUTPUT_TOKENS, Ledger
from dispatcher.budget.pricing import Pricing
from shp_trace.core.usage import Usage

TEMPLATE_TOKENS = 1024  # What a server may add around a request.


class Meter:
    """One for each agent. Every `hold` is followed by one `settle`, with the call's `charge`."""

    def __init__(self, ledger: Ledger, account: Account, pricing: Pricing) -> None:
        self._ledger, self._account, self._pricing = ledger, account, pricing
        self._last: tuple[Bound, int] | None = None
        self.unbounded: set[str] = set()
        """What the cap could not bind, in words."""

    def hold(
        self,
        bound: Bound,
        output_tokens: int,
        check: Callable[[], int],
        *,
        retry: bool = False,
        least_tokens: int = MIN_OUTPUT_TOKENS,
        wait: bool = True,
    ) -> Hold:
        """Hold a request with this output cap, or a lower one. A `Stop` changes nothing.

        `check` gives the time, or raises to end a wait for money that other holds have.
        """
        cost = self._pricing.worst_case(bound, self._most_input(bound), check())
        hold = self._ledger.hold(
            self._account, cost, output_tokens, least_tokens, retry, check, wait
        )
        self.unbounded.update(self.beyond_hold(bound))
        return hold

    def beyond_hold(self, bound: Bound) -> list[str]:
        """Name what a request may be billed for and no hold can cover."""
        unrated = self._pricing.unbounded(bound, self._ledger.clock.now())
        return [*bound.unbounded, *dict.fromkeys(unrated)]

    def charge(self, bound: Bound, hold: Hold, receipt: Receipt) -> Charge:
        """Give what a request is to be booked at: 0 only where that is proven."""
        if receipt.free:
            return Charge(0)
        now = self._ledger.clock.now()
        charge = self._pricing.charge(bound, receipt, now)
        usage = receipt.usage or Usage()
        sent, got = usage.input_tokens, usage.output_tokens
        if not charge:
            charge = Charge(max(hold.nano, self._most_for(bound, hold, sent, now)), known=False)
        if sent and not (bound.follows or bound.hidden):
            self._last = bound, sent
        if sent and receipt.response_id:
            whole = sent + (hold.output_tokens * bound.replies if got is None else got)
            self._pricing.response_tokens[receipt.response_id] = whole
        for place, id in enumerate(receipt.reasoning_ids):  # A reply's pieces come back together.
            self._pricing.reasoning_tokens[id] = 0 if place else got or hold.output_tokens
        if charge.nano > hold.nano and not bound.unbounded:
            self.unbounded.add(f"a bill for {bound.model} above its hold")
        return charge

    def settle(self, hold: Hold, charge: Charge) -> None:
        """End a hold. Record the charge first, so that no record spends money before it is free."""
        self._ledger.settle(hold, charge.nano, charge.known)

    def forget(self) -> None:
        """Let go of the last request. The next is bounded by its bytes alone."""
        self._last = None

    def _most_for(self, bound: Bound, hold: Hold, sent: int | None, now: int) -> int:
        """The input may be known, and larger than was held for."""
        try:
            return self._pricing.worst_case(bound, sent, now)(hold.output_tokens) if sent else 0
        except Stop:
            self.unbounded.add(f"a bill for {bound.model} at a speed that has no rate")
            return 0

    def _most_input(self, bound: Bound) -> int:
        if bound.counted_tokens is not None:
            return bound.counted_tokens + TEMPLATE_TOKENS
        recalled = [self._pricing.reasoning_tokens.get(id) for id in bound.recalls]
        packed = bound.image_tokens + bound.sealed_tokens + sum(filter(None, recalled))
        tokens = len(bound.body) + packed + TEMPLATE_TOKENS
        earlier = self._pricing.response_tokens.get(bound.follows) if bound.follows else 0
        if bound.hidden or earlier is None or None in recalled:
            return self._window(bound)
        if bound.follows:
            return tokens + earlier
        last, billed = self._last or (None, 0)
        # A provider adds text of its own for tools, which their bytes do not show.
        if last and _setting(last) == _setting(bound):
            return min(tokens, billed + packed + _bytes_added(last.body, bound.body))
        return tokens

    def _window(self, bound: Bound) -> int:
        if window := self._pricing.context_window(bound):
            return window
        what = ", ".join(bound.hidden) or "an earlier response"
        reason = (
            f"The request has input of a size that it does not show ({what}), and the context "
            f"window of {bound.model} is not known, so no cap can hold. Put that input in the "
            "request as text, or give context_window in a price file (--prices)."
        )
        raise Stop("unbounded_input", reason, asked=what, limit="input of a known size")


def _setting(bound: Bound) -> tuple[object, ...]:
    return bound.model, bound.tool_count, bound.loaded_tools


def _bytes_added(old: bytes, new: bytes) -> int:
    """Count all of `new` but the start and end that it shares with `old`, whatever its length."""
    most = min(len(old), len(new))
    head = bisect_left(range(1, most + 1), True, key=lambda n: old[:n] != new[:n])
    tail = bisect_left(range(1, most - head + 1), True, key=lambda n: old[-n:] != new[-n:])
    return len(new) - head - tail
