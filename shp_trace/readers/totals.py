"""Shares a cost that a source states for many calls among those calls."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate

from shp_trace.readers.protocol import Call, Doubt

SOURCE_TOTAL = "source_total"
"""The code of a doubt that a source states more than is found below it."""

CUT_SHORT = Doubt(
    "cut_short",
    "at_least",
    "An agent's log stops before work that its parent or its child shows. Read a whole copy of it.",
)

_NANO = 10**9


def is_amount(stated: object) -> bool:
    return (
        isinstance(stated, int | float | Decimal)
        and not isinstance(stated, bool)
        and 0 < float(stated) < _NANO
    )


def tokens_of(call: Call) -> int:
    counts = call.usage.input_tokens, call.usage.output_tokens
    return sum(count for count in counts if type(count) is int and count > 0)


def share(stated_usd: Decimal | float, calls: Sequence[Call], statement: str | None) -> None:
    """Give each call its part by tokens. The parts add up to the cost, to the nano-dollar.

    A part counts only for a call that has no price. `statement` names the cost within its trace,
    and has SQL set it against the prices of the calls that have one: see `shares.sql`.
    """
    total = round(Decimal(str(stated_usd)) * _NANO)
    tokens = [tokens_of(call) for call in calls]
    so_far = list(accumulate(tokens if any(tokens) else [1] * len(calls)))
    given = 0
    for call, weight in zip(calls, so_far, strict=True):
        upto = total * weight // so_far[-1]
        call.shared_usd, call.shared_by = Decimal(upto - given).scaleb(-9), statement
        given = upto
