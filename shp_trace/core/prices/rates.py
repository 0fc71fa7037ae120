"""A rate, the calls that it applies to, and the cost of one call."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from decimal import ROUND_CEILING, Decimal
from enum import IntFlag
from typing import NamedTuple

from shp_trace.core.money import NANO_PER_USD
from shp_trace.core.usage import Usage

EARLIEST, ENDLESS = -(2**63), 2**63 - 1
SECONDS_PER_DAY = 86_400

# Each optional rate for tokens, and the one that stands in where it is missing.
STAND_INS = {
    "cache_read": "input",
    "cache_write": "input",
    "cache_write_1h": "cache_write",
    "input_audio": "input",
    "cache_audio_read": "cache_read",
    "output_audio": "output",
    "input_image": "input",
    "cache_image_read": "cache_read",
    "output_image": "output",
}
TOKEN_PARTS = ("input", "output", *STAND_INS)
SEARCH_PARTS = ("web_search", "file_search")
RATE_PARTS = (*TOKEN_PARTS, *SEARCH_PARTS, "per_call_usd")


@dataclass(frozen=True)
class Tokens:
    """One call's counts. `input` includes the cache counts; `cache_write` includes the 1h ones."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0


class Context(NamedTuple):
    """All that chooses a call's rates, but for its time and size. What is unstated is empty."""

    model: str
    provider: str = ""
    service_tier: str = ""
    speed: str = ""
    region: str = ""

    @classmethod
    def of(cls, model: str, usage: Usage) -> "Context":
        stated = (usage.provider, usage.service_tier, usage.speed, usage.region)
        return cls(model, *(word or "" for word in stated))


class Mix(IntFlag):
    """What a call holds beyond plain text. counted_calls.sql has the same numbers.

    Calls of one context and mix have the same doubts, so these are worked out once for them all.
    """

    CACHE_READ = 1
    CACHE_WRITE = 2
    CACHE_WRITE_1H = 4
    INPUT_AUDIO = 8
    CACHE_AUDIO_READ = 16
    OUTPUT_AUDIO = 32
    INPUT_IMAGE = 64
    CACHE_IMAGE_READ = 128
    OUTPUT_IMAGE = 256
    WEB_SEARCH = 512
    FILE_SEARCH = 1024
    UNSTATED_LIFE = 2048
    ALSO_BILLED = 4096
    MAYBE_FREE = 8192

    @classmethod
    def of(cls, usage: Usage) -> "Mix":
        held = {name.upper(): count for name, count in counts(usage).items()}
        held["UNSTATED_LIFE"] = held["CACHE_WRITE"] and usage.cache_write_1h_tokens is None
        held |= {"ALSO_BILLED": bool(usage.also_billed), "MAYBE_FREE": bool(usage.maybe_free)}
        return cls(sum(flag for name, flag in cls.__members__.items() if held[name]))

    @property
    def parts(self) -> list[str]:
        """The optional rates that such a call is charged at."""
        return [part for part in (*STAND_INS, *SEARCH_PARTS) if Mix[part.upper()] in self]


def counts(usage: Usage) -> dict[str, int]:
    """Split a call into the counts that each rate applies to, as counted_calls.sql does."""
    reads, writes = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    hour, output = usage.cache_write_1h_tokens or 0, usage.output_tokens or 0
    fresh = max(0, (usage.input_tokens or 0) - reads - writes)
    split = {"cache_write": max(0, writes - hour), "cache_write_1h": hour}
    for medium in ("audio", "image"):
        sent = getattr(usage, f"input_{medium}_tokens") or 0
        # What does not fit in the fresh input must have come from the cache.
        cached = min(reads, max(getattr(usage, f"cache_{medium}_read_tokens") or 0, sent - fresh))
        sent = min(fresh, max(0, sent - cached))
        got = min(output, getattr(usage, f"output_{medium}_tokens") or 0)
        split |= {f"input_{medium}": sent, f"cache_{medium}_read": cached, f"output_{medium}": got}
        fresh, reads, output = fresh - sent, reads - cached, output - got
    searches = {"web_search": usage.web_searches or 0, "file_search": usage.file_searches or 0}
    return {"input": fresh, "cache_read": reads, "output": output, **split, **searches}


@dataclass(frozen=True)
class Rate:
    """Dollars per million tokens of each kind, per thousand searches, and per call."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    cache_write_1h: Decimal
    input_audio: Decimal
    cache_audio_read: Decimal
    output_audio: Decimal
    input_image: Decimal
    cache_image_read: Decimal
    output_image: Decimal
    web_search: Decimal
    file_search: Decimal
    per_call_usd: Decimal
    source: str
    missing: frozenset[str] = frozenset()
    """The parts that the source does not give, and that hold a stand-in."""
    discount: Decimal = Decimal(0)
    certainty: str | None = None
    """None where a cost at this rate is sure; else `at_least`, `at_most` or `estimate`."""
    advice: str | None = None

    @classmethod
    def of(cls, parts: Mapping[str, Decimal], source: str) -> "Rate":
        """Fill in the optional parts, and keep nine places, as SQL does."""
        full = {**dict.fromkeys((*SEARCH_PARTS, "per_call_usd"), Decimal(0)), **parts}
        for part, stand_in in STAND_INS.items():
            full.setdefault(part, full[stand_in])
        nine = [full[part].quantize(Decimal("1e-9"), ROUND_CEILING) for part in RATE_PARTS]
        missing = frozenset((*STAND_INS, *SEARCH_PARTS)).difference(parts)
        return cls(*nine, source, missing)  # type: ignore[arg-type,call-arg]

    @property
    def given(self) -> dict[str, Decimal]:
        return {part: getattr(self, part) for part in RATE_PARTS if part not in self.missing}

    @property
    def is_free(self) -> bool:
        return not (self.input or self.output)

    def with_parts(self, parts: Mapping[str, Decimal]) -> "Rate":
        rate = Rate.of({**self.given, **parts}, self.source)
        return replace(rate, discount=self.discount, certainty=self.certainty, advice=self.advice)

    def doubted(self, certainty: str | None, advice: str | None) -> "Rate":
        """Add a doubt, or with no certainty a note. The advice is that of the first doubt."""
        if not self.certainty:
            advice = advice if certainty else self.advice or advice
            return replace(self, certainty=certainty, advice=advice)
        return self if certainty in (None, self.certainty) else replace(self, certainty="estimate")

    def list_nano(self, usage: Usage | Tokens) -> int:
        """Give the cost of one call before any discount, in nano-dollars, rounded up."""
        if isinstance(usage, Tokens):
            usage = Usage(*vars(usage).values())
        split = counts(usage)
        per_million = sum(split[part] * getattr(self, part) for part in TOKEN_PARTS)
        per_million += sum(split[part] * getattr(self, part) for part in SEARCH_PARTS) * 1000
        return math.ceil(per_million * 1000 + self.per_call_usd * NANO_PER_USD)

    def cost_nano(self, usage: Usage | Tokens) -> int:
        """Give the cost of one call in nano-dollars, rounded up."""
        return math.ceil(self.list_nano(usage) * (1 - self.discount))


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
    timeless: bool = False
    """It once held at all times, so it still prices the calls that have no time."""

    def holds(self, at_ns: int, input_tokens: int) -> bool:
        return (
            self.from_ns <= at_ns < self.until_ns
            and self.from_second <= at_ns // 10**9 % SECONDS_PER_DAY < self.until_second
            and self.from_tokens <= input_tokens < self.until_tokens
        )


def start_ns(when: date) -> int:
    """Give the instant at which a price starts. A bare date or time is in UTC."""
    moment = when if isinstance(when, datetime) else datetime.combine(when, time())
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) * 10**9
