"""Turns what a provider's usage object says into the calls that are billed."""

from collections.abc import Iterator

from msgspec.structs import replace

from shp_trace.core.usage import Reading
from shp_trace.readers.protocol import Call, Doubt


def calls_of(call: Call, reading: Reading) -> Iterator[Call]:
    """Give the call, with a doubt for what we could not price, and each step billed beside it."""
    if reading.unknown:
        names = ", ".join(sorted(reading.unknown))[:200]
        advice = f"The usage has counts that we cannot price ({names}). Check the provider's bill."
        call.doubts = [*call.doubts, Doubt("unknown_usage", "at_least", advice)]
    yield call
    for step in reading.steps:
        yield replace(
            call,
            key=f"{call.key}:{step.key}",
            model=step.model or call.model,
            usage=step.usage,
            response_id=call.response_id and f"{call.response_id}:{step.key}",
            request_id=None,
            cost_usd=None,
            doubts=(),
        )
