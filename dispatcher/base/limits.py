"""The eight limits of a tree, and the cap on each reply."""

import math
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from shp_trace.core.errors import InputError
from shp_trace.core.money import NANO_PER_USD

MAX_AMOUNT = 10**9  # Dollars, seconds or a count: far past real use, and exact in every format.

Amount = Decimal | float | str


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one tree may use. The `max_child_` limits are on each child's own use."""

    max_total_usd: Amount = Decimal("1.00")
    max_child_usd: Amount = Decimal("0.25")
    max_total_iterations: int = 50
    max_child_iterations: int = 10
    max_depth: int = 2
    max_fan_out: int = 4
    max_concurrency: int = 2
    max_duration_sec: float = 300
    max_output_tokens: int = 4096

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_usd"):
                object.__setattr__(self, name, amount(name, value))
            elif name == "max_duration_sec":
                object.__setattr__(self, name, float(amount(name, value)))
            else:
                count(name, value, least=int(name in ("max_concurrency", "max_output_tokens")))


def amount(name: str, value: Amount) -> Decimal:
    """Check a number from 0 up. A float stands for the digits that it prints as."""
    try:
        number = Decimal(str(value))
        if 0 <= number <= MAX_AMOUNT:
            return number
    except InvalidOperation:
        pass
    raise InputError(f"{name} must be a number from 0 to {MAX_AMOUNT:,}, not {value!r}.")


def count(name: str, value: int, least: int = 0) -> int:
    """Check a whole number."""
    if type(value) is not int or not least <= value <= MAX_AMOUNT:
        raise InputError(
            f"{name} must be a whole number from {least} to {MAX_AMOUNT:,}, not {value!r}."
        )
    return value


def cap_nano(usd: Amount) -> int:
    """Give a cap in nano-dollars. Caps round down, as costs round up."""
    return math.floor(Decimal(str(usd)) * NANO_PER_USD)
