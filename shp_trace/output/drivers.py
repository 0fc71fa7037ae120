"""The words for each thing that drives a cost, in the terminal and in the report."""

import shlex
from collections.abc import Callable
from typing import NamedTuple

from shp_trace.core.text import counted
from shp_trace.output.names import short_id
from shp_trace.output.rows import Row

_HOUR_SEC = 3600
_UNITS = (("day", 24 * _HOUR_SEC), ("hour", _HOUR_SEC), ("minute", 60))


class Wording(NamedTuple):
    """What the driver is, what one of its places shows, and what to change."""

    what: str
    detail: str
    cure: str


def wording(driver: Row, place: Row) -> Wording:
    return _BY_QUERY[driver["query"]](driver, place)


def _large_starts(driver: Row, place: Row) -> Wording:
    return Wording(
        f"{counted(driver['agents'], 'agent')} began with a large prompt.",
        f"{place['tokens']:,} tokens in its first call",
        "Load fewer tools and instructions, or do small jobs in one conversation.",
    )


def _grown_context(driver: Row, place: Row) -> Wording:
    return Wording(
        f"A context grew, and was read again on {counted(driver['calls'], 'call')}.",
        f"from {place['from_tokens']:,} to {place['to_tokens']:,} tokens",
        "Compact it sooner, or start afresh for each task.",
    )


def _expired_cache(driver: Row, place: Row) -> Wording:
    idle = place["idle_sec"]
    unit, size = next((each for each in _UNITS if idle >= 2 * each[1]), _UNITS[-1])
    return Wording(
        f"A cache expired and was written again, {counted(driver['calls'], 'time')}.",
        f"{place['tokens']:,} tokens, {counted(round(idle / size), unit)} idle",
        "Use a cache that lives longer, or pause for less time."
        if idle < _HOUR_SEC
        else "Compact before a long break, or start afresh after it.",
    )


def _broken_cache(driver: Row, place: Row) -> Wording:
    return Wording(
        f"A live cache was missed and written again, {counted(driver['calls'], 'time')}.",
        f"{place['tokens']:,} tokens",
        "Keep the tools and the start of the prompt the same within a conversation.",
    )


def _failed_children(driver: Row, place: Row) -> Wording:
    were = "was" if driver["agents"] == 1 else "were"
    trace = f" --trace {short_id(place)}" if place["trace_id"] else ""
    return Wording(
        f"{counted(driver['agents'], 'sub-agent')} failed or {were} cancelled.",
        place["outcome"],
        f"See how each ended: tree{trace}",
    )


def _repeated_calls(driver: Row, place: Row) -> Wording:
    same = f"{place['tool']}, same arguments" if place["tool"] else "the same token counts"
    return Wording(
        f"The same call was repeated {counted(driver['calls'], 'time')}.",
        f"{same}, {counted(place['calls'], 'more time')}",
        "Look for a loop or a retry that changes nothing.",
    )


def _small_tasks(driver: Row, place: Row) -> Wording:
    swap = f"{place['model']}={place['cheaper_model'] or 'MODEL'}"
    return Wording(
        f"A dear model did small tasks in {counted(driver['agents'], 'sub-agent')}.",
        f"{counted(place['output_tokens'], 'token')} from {place['model']}",
        f"Try spend --as-model {shlex.quote(swap)}",
    )


_BY_QUERY: dict[str, Callable[[Row, Row], Wording]] = {
    "large_starts": _large_starts,
    "grown_context": _grown_context,
    "expired_cache": _expired_cache,
    "broken_cache": _broken_cache,
    "failed_children": _failed_children,
    "repeated_calls": _repeated_calls,
    "small_tasks": _small_tasks,
}
