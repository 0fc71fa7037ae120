"""Money: integer nano-dollars in the ledger, exact decimals everywhere else."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

NANO_PER_USD = 10**9


def to_usd(nano: int) -> Decimal:
    """Give nano-dollars as exact dollars."""
    return Decimal(nano).scaleb(-9)


def digits(amount: Decimal) -> str:
    """Write an amount exactly, with no exponent and no trailing zeros."""
    text = f"{amount:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def dollars(amount: Decimal) -> str:
    """Write an amount for people: exact, and with at least the cents."""
    whole, _, fraction = digits(abs(amount)).partition(".")
    return f"{'-' if amount < 0 else ''}${int(whole):,}.{fraction:0<2}"


def certainty_of(parts: Iterable[str]) -> str:
    """Give the certainty of a sum of which something is known."""
    doubts = {"at_least" if part == "unknown" else part for part in parts} - {"exact"}
    return "estimate" if len(doubts) > 1 else next(iter(doubts), "exact")


def sum_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Add up the `usd` and the `certainty` of rows, as SQL does those of charges."""
    usd = sum((row["usd"] or 0 for row in rows), Decimal(0))
    if not usd and any(row["usd"] is None for row in rows):
        return {"usd": None, "certainty": "unknown"}
    return {"usd": usd, "certainty": certainty_of(row["certainty"] for row in rows)}
