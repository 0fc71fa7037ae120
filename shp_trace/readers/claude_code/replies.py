"""Gathers the lines of a conversation into model calls: each block of a reply has a line."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct, json

from shp_trace.core.usage import TURNED_AWAY, BadUsage, Reading, Usage, anthropic_usage, plain_usage
from shp_trace.readers.calls import calls_of
from shp_trace.readers.claude_code.lines import MAIN, Line, Message, Spot
from shp_trace.readers.decoding import value_of
from shp_trace.readers.protocol import Call, Sink

_SYNTHETIC = "<synthetic>"
_UNIQUE_ID_CHARS = 24
_GOES_ON = ("tool_use", "pause_turn")  # A tool's result may lie between the lines of such a reply.
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Reply(Struct, gc=False):
    id: str
    request_id: str | None
    model: str | None
    stop_reason: str | None
    place: Spot
    turn: int
    """How many user lines its thread had before its latest line."""
    raw: Raw
    """Its usage. Most are replaced by the next line's, so none is read before it is needed."""
    counted: tuple[float, float] | None = None

    @property
    def sent(self) -> float:
        return self._counts()[0]

    @property
    def got(self) -> float:
        return self._counts()[1]

    def _counts(self) -> tuple[float, float]:
        if self.counted is None:
            usage = _fields(self.raw)
            sent = sum(n for name in _INPUTS if isinstance(n := usage.get(name), int | float))
            got = usage.get("output_tokens")
            self.counted = sent, got if isinstance(got, int | float) else -1
        return self.counted


class _Output(Struct, gc=False):
    output_tokens: int


_decode_output = json.Decoder(_Output).decode


class Replies:
    def __init__(self) -> None:
        self._by_id: dict[str, list[Reply]] = {}
        self._by_time: dict[tuple[str, int | None], Reply] = {}
        self._refused: dict[str, tuple[Spot, int, Any]] = {}

    def add(self, line: Line, message: Message, place: Spot, turn: int) -> None:
        id = message.id or line.request_id or line.uuid or f"{place.path}:{place.line}"
        if message.model == _SYNTHETIC:
            # A range looks for None among all its numbers, one by one.
            if line.api_error_status and line.api_error_status in range(400, 600):
                self._refused.setdefault(id, (place, line.api_error_status, line.api_error_type))
            return
        earlier, stop = self._by_id.get(id), message.stop_reason
        raw = message.usage.copy()  # So as not to keep the whole line.
        if earlier and len(earlier) == 1 and _is_next_block(earlier[0], line, raw, place, turn):
            reply = earlier[0]
            reply.raw, reply.counted, reply.turn = raw, None, turn
            reply.stop_reason = reply.stop_reason or stop
        else:
            reply = Reply(id, line.request_id, message.model, stop, place, turn, raw)
            if earlier is None:
                self._by_id[id] = [reply]
            elif known := self._continued(earlier, reply):
                _merge(known, reply)
                reply = known
            else:
                earlier.append(reply)
        self._by_time[id, place.time_ns] = reply

    def _continued(self, earlier: list[Reply], new: Reply) -> Reply | None:
        """Find the reply that a line is more of, or a copy of. Some relays give all one id."""
        copied = self._by_time.get((new.id, new.place.time_ns))
        if copied and copied.sent == new.sent:
            return copied
        thread = new.place.thread
        for last in reversed(earlier):
            if last.place.thread == thread:
                break
        else:
            # A side thread begins with copies of its parent's lines.
            first = earlier[0]
            alike = first.sent == new.sent or not (first.sent and new.sent)
            alike = (alike and not _ends_apart(first, new)) or _replays(first, new)
            return first if len(earlier) == 1 and (alike or _same_request(first, new)) else None
        moved_on, ended = last.turn != new.turn, bool(last.stop_reason)
        if not (moved_on or ended):
            return last
        if last.sent == new.sent or not (last.sent and new.sent):
            asked_again = new.request_id and last.request_id and not _same_request(last, new)
            fresh = asked_again or (len(earlier) > 1 and last.sent != new.sent)
            if last.stop_reason not in _GOES_ON and not _same_request(last, new):
                fresh = fresh or len(earlier) > 1 or len(new.id) < _UNIQUE_ID_CHARS
                fresh = fresh or _ends_apart(last, new)
            return None if moved_on and ended and fresh else last
        # With a provider's own tools, the input grows while one reply is streamed.
        differs = (moved_on and ended) if _same_request(last, new) else (moved_on or ended)
        return None if differs else last

    def calls(self, out: Sink) -> Iterator[tuple[Spot, Call]]:
        for id, replies in self._by_id.items():
            for nth, reply in enumerate(replies):
                thread, stop = reply.place.thread, reply.stop_reason
                key, plain = f"{id}#{nth}" if nth else id, plain_usage(reply.raw, "anthropic")
                call = Call(key, thread, reply.model, plain or Usage(), id, reply.request_id)
                call.finish_reason, call.incomplete, call.secondary = stop, not stop, thread != MAIN
                if plain:
                    yield reply.place, call
                    continue
                reading = _reading(reply, out)
                call.model, call.usage = reading.model or reply.model, reading.usage
                for each in calls_of(call, reading):
                    yield reply.place, each

    def refusals(self) -> Iterator[tuple[Spot, Call]]:
        for id, (place, status, kind) in self._refused.items():
            call = Call(id, place.thread, None, Usage(provider="anthropic"), id)
            call.cost_usd = 0 if status in TURNED_AWAY else None
            call.status_code, call.reason = (
                int(status),
                f"The server answered with status {status}.",
            )
            call.error_code = kind if isinstance(kind, str) else f"http_{status}"
            yield place, call


def _is_next_block(reply: Reply, line: Line, usage: Raw, place: Spot, turn: int) -> bool:
    """Know the usual case of `_continued`, in which `_merge` would leave the reply in its place."""
    first = reply.place
    if first.thread != place.thread or not 0 < (first.time_ns or 0) <= (place.time_ns or 0):
        return False
    if reply.turn != turn and not (line.request_id and line.request_id == reply.request_id):
        return False
    try:
        return reply.raw == usage or (
            not reply.stop_reason
            and _decode_output(reply.raw).output_tokens < _decode_output(usage).output_tokens
        )
    except (ValueError, RecursionError):
        return False


def _same_request(one: Reply, other: Reply) -> bool:
    return one.request_id is not None and one.request_id == other.request_id


def _ends_apart(one: Reply, other: Reply) -> bool:
    """Say whether both are whole, and yet are not the same answer."""
    whole = all(each.stop_reason and each.sent for each in (one, other))
    return whole and (one.got, one.model) != (other.got, other.model)


def _replays(one: Reply, other: Reply) -> bool:
    """A side question logs its parent's reply under its own request, and may give its own cache."""
    fresh = _fields(one.raw).get("input_tokens") == _fields(other.raw).get("input_tokens")
    from_main = MAIN in (one.place.thread, other.place.thread)
    return (
        bool(one.request_id and other.request_id and from_main and fresh) and one.got == other.got
    )


def _fields(usage: Raw) -> dict[str, Any]:
    given = value_of(usage)
    return given if isinstance(given, dict) else {}


def _fullness(reply: Reply) -> tuple[float, bool, bool, float, int]:
    """The output grows as it streams, and billed steps and searches are named only at the end."""
    return reply.got, reply.sent > 0, reply.place.thread == MAIN, reply.sent, len(reply.raw)


def _merge(reply: Reply, line: Reply) -> None:
    if line.raw != reply.raw and _fullness(line) > _fullness(reply):
        reply.raw, reply.counted = line.raw, line.counted
    if line.place.rank < reply.place.rank:
        reply.place, reply.request_id = line.place, line.request_id or reply.request_id
    if line.place.thread == reply.place.thread:
        reply.turn = line.turn
    reply.stop_reason = reply.stop_reason or line.stop_reason


def _reading(reply: Reply, out: Sink) -> Reading:
    given = _fields(reply.raw)
    try:
        reading = anthropic_usage(given, "anthropic", {"stop_reason": reply.stop_reason})
    except BadUsage as error:
        for count in map(given.get, _INPUTS):
            if count is not None and (type(count) is not int or count < 0):
                return Reading(Usage(count, provider="anthropic"))  # The Sink names the fault.
        out.problem(reply.place, "bad_amount" if reply.got < -1 else "bad_usage", str(error))
        return Reading(Usage(provider="anthropic"))
    if not reading.usage.input_tokens and not reading.steps:
        # No call has no input: a relay that does not count writes zeros.
        reading.usage = Usage(None, reading.usage.output_tokens or None, provider="anthropic")
    return reading
