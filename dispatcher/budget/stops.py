"""The words for a limit that stands: what was needed, what was left, and how to raise it."""

from dispatcher.base.errors import Stop
from shp_trace.core.money import dollars, to_usd


def _how(limit: str) -> str:
    if limit in ("max_usd", "max_iterations"):
        return f"Raise {limit} on this dispatch."
    return f"Raise {limit} (--{limit.replace('_', '-')})."


def money(
    kind: type[Stop], limit: str, cap: int, left: int, needed: int | None = None, lent: int = 0
) -> Stop:
    """Word a stop for money, in nano-dollars. `lent` is what unmetered children have set aside."""
    cap_usd, left_usd = dollars(to_usd(cap)), dollars(to_usd(max(left, 0)))
    asked = dollars(to_usd(needed)) if needed else "more than $0.00"
    what = f"A request needs up to {asked}" if needed else "A child needs money to start"
    reason = f"{what}, and {left_usd} of {cap_usd} is left. {_how(limit)}"
    if lent:
        reason += (
            f" Unmetered children that are still running have {dollars(to_usd(lent))} set aside:"
            " meter them, or lower their max_usd."
        )
    return kind("budget_usd", reason, asked=asked, limit=f"{limit} {cap_usd}")


def iterations(kind: type[Stop], limit: str, cap: int) -> Stop:
    """Word a stop for iterations."""
    reason = f"One more iteration is needed, and none of {cap:,} is left. {_how(limit)}"
    return kind("budget_iterations", reason, asked="1", limit=f"{limit} {cap}")


def shape(kind: type[Stop], code: str, cap: int, asked: int) -> Stop:
    """Word a refusal for `depth`, `fan_out` or `concurrency`."""
    limit = f"max_{code}"
    noun = code.replace("_", "-")
    reason = f"This child would make the {noun} {asked:,}, and the limit is {cap:,}. {_how(limit)}"
    return kind(code, reason, asked=str(asked), limit=f"{limit} {cap}")


def deadline(kind: type[Stop], seconds: float) -> Stop:
    """Word a stop at the deadline."""
    reason = f"The {seconds:g} s allowed have passed. {_how('max_duration_sec')}"
    return kind("deadline", reason, asked="more time", limit=f"max_duration_sec {seconds:g}")
