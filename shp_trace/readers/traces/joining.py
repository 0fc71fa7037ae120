"""Joins Claude Code's log events to the spans that tell of the same calls."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from operator import le

from msgspec.structs import replace

from shp_trace.core.usage import Usage
from shp_trace.readers.traces.facts import MODEL, TOOL
from shp_trace.readers.traces.held import Held
from shp_trace.readers.traces.reading import Reading
from shp_trace.readers.traces.usage import merged

_MOST_AT_ONCE = 8  # Requests of one agent.
_SUMMED = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def join_events(held: list[Held]) -> list[Held]:
    """Give each span what its events know, and give the events that it then stands for."""
    spans = [each for each in held if not each.reading.logged]
    by_key = {_key(each.reading): each for each in spans}
    requests: defaultdict[str | None, list[Held]] = defaultdict(list)
    for span in sorted(spans, key=_start):
        if span.reading.role == MODEL and span.reading.copied:
            requests[_thread(span)].append(span)
    attempts: defaultdict[str, list[Held]] = defaultdict(list)
    for event in held:
        if event.reading.logged:
            key = _key(event.reading)
            if holder := by_key.get(key) if key else _around(event, requests[_thread(event)]):
                attempts[holder.id].append(event)
    return [
        event
        for span in spans
        if span.id in attempts
        for event in _join(span.reading, sorted(attempts[span.id], key=lambda each: each.end_ns))
    ]


def _key(reading: Reading) -> str | None:
    return {MODEL: reading.request_id, TOOL: reading.call_id}.get(reading.role)


def _start(span: Held) -> int:
    return span.start_ns


def _thread(span: Held) -> str | None:
    return span.reading.thread[0] if span.reading.thread else None


def _around(event: Held, requests: list[Held]) -> Held | None:
    """An attempt that broke off has no request id, so its time says which request it was of."""
    if event.reading.role != MODEL:
        return None
    middle = (event.start_ns + event.end_ns) // 2
    begun = bisect(requests, middle, key=_start)
    near = requests[max(0, begun - _MOST_AT_ONCE) : begun]
    return max(
        (each for each in near if each.end_ns >= middle),
        key=lambda each: (each.reading.model == event.reading.model, each.start_ns),
        default=None,
    )


def _join(span: Reading, events: list[Held]) -> list[Held]:
    """A span sums its attempts. It keeps the last, and the others count as their events."""
    counted = [each for each in events if each.reading.has_usage]
    stated, logged = _sums([span]), _sums(each.reading for each in counted)
    own = [each for each in events if _key(each.reading)]
    if stated == logged:
        own = counted[-1:] or own or events[-1:]
        span.untold = max(0, span.attempts - len(events))
        if len(counted) > 1:
            counts = dict(zip(_SUMMED, _sums(each.reading for each in own), strict=True))
            span.usage = replace(span.usage or Usage(), cache_write_1h_tokens=None, **counts)
            span.cost_usd = None
    elif all(map(le, logged, stated)) and stated[0] > logged[0] > 0:
        # Some of its events are lost, so it stands for the rest too.
        return counted
    for each in own:
        _complete(span, each.reading)
    return own


def _sums(readings: Iterable[Reading]) -> list[int]:
    used = [each.usage for each in readings if each.usage]
    return [sum(getattr(usage, name) or 0 for usage in used) for name in _SUMMED]


def _complete(span: Reading, event: Reading) -> None:
    if span.usage and event.usage:
        span.usage = merged(span.usage, event.usage) or span.usage
    if any(each.resource for each in event.accesses or ()):
        span.accesses = event.accesses
    for name in ("cost_usd", "title", "spawns", "stop"):
        if getattr(span, name) is None:
            setattr(span, name, getattr(event, name))
