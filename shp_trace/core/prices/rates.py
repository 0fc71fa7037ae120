"""A rate, the calls that it applies to, and the cost of one call."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import ROUND_CEILING, Decimal

from shp_trace.core.money import NANO_PER_USD

EARLIEST, ENDLESS = -(2**63), 2**63 - 1
SECONDS_PER_DAY = 86_400
RATE_PARTS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "per_call_usd")


@dataclass(frozen=True)
class Tokens:
    """One call's counts. `input` includes the cache counts; `cache_write` includes the 1h ones."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0


@dataclass(frozen=True)
class Rate:
    """Dollars per million tokens of each kind, and per call."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    cache_write_1h: Decimal
    per_call_usd: Decimal
    source: str

    @classmethod
    def of(cls, parts: dict[str, Decimal], source: str) -> "Rate":
        """Fill in the optional parts, and keep nine places, as SQL does."""
        full = {"cache_read": parts["input"], "cache_write": parts["input"], **parts}
        full = {"cache_write_1h": full["cache_write"], "per_call_usd": Decimal(0), **full}
        nine = {part: full[part].quantize(Decimal("1e-9"), ROUND_CEILING) for part in RATE_PARTS}
        return cls(**nine, source=source)

    def cost_nano(self, tokens: Tokens) -> int:
        """Give the cost of one call in nano-dollars, rounded up."""
        per_million = (
            max(0, tokens.input - tokens.cache_read - tokens.cache_write) * self.input
            + tokens.cache_read * self.cache_read
            + max(0, tokens.cache_write - tokens.cache_write_1h) * self.cache_write
            + tokens.cache_write_1h * self.cache_write_1h
            + tokens.output * self.output
        )
        return math.ceil(per_million * 1000 + self.per_call_usd * NANO_PER_USD)


@dataclass(frozen=True)
class Band:
    """A rate with its period, its hours of the UTC day, and its tier of input tokens.

    Each range includes its start and excludes its end. One model's bands never overlap.
    """

    rate: Rate
    from_ns: int = EARLIEST
    until_ns: int = ENDLESS
    from_second: int = 0
    until_second: int = SECONDS_PER_DAY
    from_tokens: int = 0
    until_tokens: int = ENDLESS


def start_ns(when: date) -> int:
    """Give the instant at which a price starts. A bare date or time is in UTC."""
    moment = when if isinstance(when, datetime) else datetime.combine(when, time())
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) * 10**9
