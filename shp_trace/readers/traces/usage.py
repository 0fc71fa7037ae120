"""Makes a `Usage` of a span's facts, and one `Usage` of two accounts of the same call."""

from typing import Any

from msgspec.structs import astuple

from shp_trace.core.schema import COLUMNS, COUNT
from shp_trace.core.usage import Usage, reconciled, stated
from shp_trace.readers.stream.records import MAX_COUNT, MAX_USD, fault_in
from shp_trace.readers.traces.facts import Facts
from shp_trace.readers.traces.hosts import host_at

COUNTS = frozenset(name for name in Usage.__struct_fields__ if COLUMNS[name].type == COUNT)


class BadNumber(Exception):
    """A count or an amount that cannot be true. Its arguments are a code and a cause."""


def count(given: Any, name: str) -> int:
    if type(given) is int and 0 <= given < MAX_COUNT:
        return given
    return int(_number(given, name, "bad_count", MAX_COUNT))


def amount(given: Any) -> float | None:
    return None if given is None else _number(given, "the cost", "bad_amount", MAX_USD)


def _number(given: Any, name: str, code: str, most: int) -> float:
    if fault := fault_in(given, most, whole=most == MAX_COUNT):
        raise BadNumber(code, f"{name} is {fault}, so it is not counted")
    return float(given)


def usage_in(facts: Facts) -> Usage:
    """Raises `BadNumber`, since a price from the remaining counts would be wrong."""
    usage = Usage()
    for name in COUNTS.intersection(facts):
        if type(given := facts[name]) is int and 0 <= given < MAX_COUNT:
            setattr(usage, name, given)
        elif given is not None:
            setattr(usage, name, count(given, name))
    if usage.cache_write_1h_tokens:
        usage.cache_write_tokens = max(usage.cache_write_tokens or 0, usage.cache_write_1h_tokens)
    total = None
    if "cache_beside" in facts and usage.input_tokens is not None:
        usage.input_tokens += _cached(usage)
    elif facts.get("total_tokens") is not None:
        try:
            total = count(facts["total_tokens"], "total_tokens")
        except BadNumber:
            total = None
    if total and usage.input_tokens is None and usage.output_tokens is not None:
        usage.input_tokens = max(0, total - usage.output_tokens)
    return reconciled(usage, total)


def add_context(usage: Usage, facts: Facts) -> None:
    """What was asked for counts only where nothing says what was given."""
    if provider := facts.get("provider"):
        usage.provider = str(provider)
    if "server" in facts and (host := host_at(str(facts["server"]), str(facts.get("port")))):
        usage.provider = host
    if tier := facts.get("service_tier") or facts.get("asked_tier"):
        usage.service_tier = stated(str(tier))
    if speed := facts.get("speed"):
        usage.speed = stated(str(speed))
    if region := facts.get("region"):
        usage.region = stated(str(region))


def merged(first: Usage, second: Usage) -> Usage | None:
    """Give all that either knows of a call, or None if their counts are not those of one call.

    One may leave the cache out of the input, or the reasoning out of the output.
    """
    inputs = _whole(first.input_tokens, second.input_tokens, _cached(first), _cached(second))
    thoughts = first.reasoning_tokens, second.reasoning_tokens
    outputs = _whole(first.output_tokens, second.output_tokens, *thoughts)
    if inputs == -1 or outputs == -1:
        return None
    pairs = zip(astuple(first)[2:], astuple(second)[2:], strict=True)
    rest: list[Any] = [one if other is None else one or other for one, other in pairs]
    return Usage(inputs, outputs, *rest)


def _whole(one: int | None, other: int | None, *parts: int | None) -> int | None:
    if one is None or other is None or one == other:
        return other if one is None else one
    return max(one, other) if abs(one - other) in parts else -1


def _cached(usage: Usage) -> int:
    return (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
