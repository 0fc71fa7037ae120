"""Dollars for the eye: rounded, and marked where they are not sure."""

from collections.abc import Mapping
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from shp_trace.core.money import dollars

SIGNS = {"at_least": "≥ ", "at_most": "≤ ", "estimate": "≈ "}
_WORDS = {"at_least": "at least ", "at_most": "at most ", "estimate": "about "}
_PLACES_UNDER_A_DOLLAR = 5
_ROUNDING = Context(prec=60, rounding=ROUND_HALF_UP)


def amount(usd: Decimal | int | None, certainty: str | None = None) -> str:
    """Write an amount for a column: `≥ $3.19`, `$0.04425` or `unknown`."""
    return _marked(usd, certainty, SIGNS)


def amount_in_words(usd: Decimal | int | None, certainty: str | None = None) -> str:
    """Write an amount for a sentence: `at least $3.19`."""
    return _marked(usd, certainty, _WORDS)


def amount_in(row: Mapping[str, Any], column: str) -> str:
    """Write one of a row's amounts with its own certainty: `own_usd` has `own_certainty`."""
    prefix = "" if column == "total_usd" else column.removesuffix("usd")
    partial = "at_least" if row.get(f"{prefix}left_out") else None
    return amount(row[column], row.get(f"{prefix}certainty", partial))


def _marked(usd: Decimal | int | None, certainty: str | None, marks: Mapping[str, str]) -> str:
    if usd is None or (certainty == "unknown" and not usd):
        return "unknown"
    usd = Decimal(usd)
    # However small, an amount keeps two digits, so that it never reads as nothing.
    places = 2 if abs(usd) >= 1 else max(_PLACES_UNDER_A_DOLLAR, 1 - usd.adjusted())
    rounded = usd.quantize(Decimal(1).scaleb(-places), context=_ROUNDING)
    return marks.get(certainty or "", "") + dollars(rounded)
