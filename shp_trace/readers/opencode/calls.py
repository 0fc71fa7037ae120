"""Finds the model calls of a session, and checks them against its totals."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from shp_trace.core.usage import BadUsage, Reading, Usage, reconciled
from shp_trace.core.usage.reading import Count, fields_of, parsed, unknown_in
from shp_trace.readers.calls import calls_of
from shp_trace.readers.decoding import text_at, value_at
from shp_trace.readers.opencode.rows import Thread, Turn, at
from shp_trace.readers.protocol import Call, Doubt, Place, Sink
from shp_trace.readers.refusals import refused_call
from shp_trace.readers.totals import SOURCE_TOTAL

_MORE = Doubt(
    SOURCE_TOTAL,
    "at_least",
    "An OpenCode session states more tokens than its messages hold, so some were removed. "
    "Run `ingest` regularly to keep them.",
)
_UNDER_WAY = Doubt(
    "no_usage",
    "at_least",
    "An OpenCode call was cut off, or is still running, and has no tokens on record. "
    "The provider's bill has them.",
)


class _Cache(Struct, gc=False):
    read: Count = None
    write: Count = None


class _Tokens(Struct, gc=False):
    total: Count = None
    input: Count = None
    output: Count = None
    reasoning: Count = None
    cache: _Cache = field(default_factory=_Cache)


_KNOWN = {"": fields_of(_Tokens), "cache": fields_of(_Cache)}


def calls_in(id: str, thread: Thread, out: Sink) -> Iterator[tuple[Place, Call]]:
    replies = [turn for turn in thread.turns if turn.message.role == "assistant"]
    for turn in replies:
        place = at(turn.place, _answered_ms(turn))
        for call in _calls(id, turn, place, out, is_latest=turn is replies[-1]):
            call.secondary, call.instrumentation = thread.is_copy(turn), "opencode"
            yield place, call


def _answered_ms(turn: Turn) -> float | None:
    """A message is completed only after its tools, which start as the model's answer ends."""
    starts = (part.state.time.start for _, _, part in turn.parts if part.state)
    return max(filter(None, starts), default=turn.message.time.completed)


def doubt_of(thread: Thread, calls: list[Call]) -> Doubt | None:
    session = thread.session
    sent = session.tokens_input + session.tokens_cache_read + session.tokens_cache_write
    found_sent = sum(call.usage.input_tokens or 0 for call in calls)
    found_got = sum(call.usage.output_tokens or 0 for call in calls)
    if sent > found_sent or session.tokens_output > found_got:
        return _MORE
    # It is not told as a call, which an archive would keep after the answer has come.
    latest = next((t for t in reversed(thread.turns) if t.message.role == "assistant"), None)
    return _UNDER_WAY if latest and _is_under_way(latest) else None


def _is_under_way(turn: Turn) -> bool:
    if turn.message.time.completed or turn.message.error:
        return False
    types = [part.type for _, _, part in turn.parts]
    return types.count("step-start") > types.count("step-finish")


def _calls(id: str, turn: Turn, place: Place, out: Sink, *, is_latest: bool) -> Iterator[Call]:
    message = turn.message
    # A message of several steps has the tokens of its last alone.
    steps = [(part.tokens, part.cost) for _, _, part in turn.parts if part.type == "step-finish"]
    began = sum(part.type == "step-start" for _, _, part in turn.parts)
    counted = 0
    for nth, (tokens, cost) in enumerate(steps if steps[1:] else [(message.tokens, message.cost)]):
        try:
            reading = _reading(tokens or {}, message.provider)
        except BadUsage as fault:
            out.problem(place, "bad_usage", str(fault))
            began = max(began, 1)
            continue
        if sent := reading.usage.input_tokens:
            counted += 1
            call = Call(f"{turn.id}:{nth}", id, message.model, reading.usage)
            # A fork's copy has a new id, and only these are the same.
            call.request_id = f"opencode:{turn.place.time_ns}:{sent}:{reading.usage.output_tokens}"
            # It states 0 for a model whose price it does not know.
            call.finish_reason, call.cost_usd = message.finish, cost or None
            yield from calls_of(call, reading)
    data, unknown = value_at(message.error, "data"), Usage(provider=message.provider)
    copy_key = f"opencode:{turn.place.time_ns}:{turn.message.time.completed}:{message.model}"
    if status := value_at(data, "statusCode"):
        said = text_at(data, "responseBody") or text_at(data, "message") or ""
        call = refused_call(f"{turn.id}:refused", id, message.model, status, said)
        call.request_id = copy_key
        yield call
    elif began > counted and (message.time.completed or message.error or not is_latest):
        yield Call(f"{turn.id}:uncounted", id, message.model, unknown, request_id=copy_key)


def _reading(raw: dict[str, Any], provider: str | None) -> Reading:
    given = parsed(raw, _Tokens)
    reads, writes, thought = given.cache.read or 0, given.cache.write or 0, given.reasoning or 0
    sent, got = (given.input or 0) + reads + writes, given.output or 0
    # Older versions leave the reasoning within the output, where the provider does.
    if given.total:
        got += thought if given.total >= sent + got + thought else 0
    elif provider and provider.startswith("google"):
        got += thought
    # OpenCode asks for the shorter life of the cache.
    usage = Usage(sent, got, reads, writes, 0, provider, thought or None)
    return Reading(reconciled(usage, given.total), (), unknown_in(raw, _KNOWN))
