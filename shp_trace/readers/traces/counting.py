"""Finds the spans that are model calls, and sets each parent's figures against the calls below."""

from msgspec import Struct

from shp_trace.core.usage import Usage
from shp_trace.readers.totals import SOURCE_TOTAL
from shp_trace.readers.traces.facts import AGENT, MODEL, OTHER, TOOL
from shp_trace.readers.traces.reading import Reading
from shp_trace.readers.traces.tree import Node
from shp_trace.readers.traces.usage import merged

Tokens = tuple[int, int]
_ROUNDING = 1.001
_OF_BOTH = ("unknown_usage", "unknown_cache", "compaction")


class Tally(Struct, gc=False):
    """The calls with usage at or below one span. Those with no agent on the way are its own."""

    calls: int = 0
    input: int = 0
    output: int = 0
    own_calls: int = 0
    own_input: int = 0
    own_output: int = 0
    last: Reading | None = None
    near_calls: int = 0
    """Those with no tool on the way either, so that a model span above is the same call."""
    near: Reading | None = None
    models: bool = False
    """There is such a model span, with usage or without."""


class Counted(Struct, gc=False):
    """Each is a set of spans, by their places in the trace's order."""

    calls: set[int] = set()
    over: set[int] = set()
    """Those that state more than is found below them."""
    whole: set[int] = set()
    """Those that state just what is found below them."""
    sums: list[tuple[int, bool]] = []
    """Those whose cost is that of calls below, deepest first; and whether of their own alone."""


def count_calls(order: list[Node]) -> Counted:
    return _Counter(order).counted


class _Counter:
    def __init__(self, order: list[Node]) -> None:
        self.counted = Counted()
        self._excess: dict[int, Tokens] = {}
        tallies: dict[int, Tally] = {}
        bare = []
        for index in range(len(order) - 1, -1, -1):
            node, tally = order[index], tallies.pop(index, None)
            reading = node.reading
            if tally is None:
                if reading.suspect and not reading.stated:
                    bare.append(index)
                    tallies.setdefault(node.above, Tally())
                    continue
                if not (reading.usage or reading.stated or reading.role == MODEL or node.span.own):
                    continue
                tally = Tally()
            if node.span.own is not None:
                if any(record["type"] == "usage" for record in node.span.own):
                    _add(tally, reading)
            elif reading.has_usage:
                self._with_usage(index, reading, tally)
            elif reading.role == MODEL and tally.near_calls == 1 and tally.near:
                _complete(tally.near, reading)
            elif reading.role == MODEL and not (tally.near_calls or tally.models):
                bare.append(index)
            elif reading.stated:
                self._check(index, reading.stated, tally)
            _pass_up(tally, reading.role, tallies, node.above)
        if self._excess:
            self.counted.over = _unexplained(self._excess, order)
        if bare:
            self._add_uncovered(order, set(bare))

    def _with_usage(self, index: int, reading: Reading, tally: Tally) -> None:
        # A model span's tools may run agents, whose calls are not that span's call again.
        is_model = reading.role == MODEL
        below, sole = (tally.near_calls, tally.near) if is_model else (tally.calls, tally.last)
        stated = _tokens(reading)
        if not below or _is_apart(reading, stated, tally):
            self.counted.calls.add(index)
            _add(tally, reading)
        elif below == 1 and sole and _absorb(sole, reading, tally):
            self.counted.whole.add(index)
        else:
            self._check(index, stated, tally)
            if reading.cost_usd:
                is_own = is_model or stated == (tally.own_input, tally.own_output) != (0, 0)
                self.counted.sums.append((index, is_own))

    def _check(self, index: int, stated: Tokens, tally: Tally) -> None:
        """Some parents state their own calls, and some all that are below them."""
        sent, got = stated
        if _is_whole(stated, tally):
            self.counted.whole.add(index)
        elif sent > tally.own_input or got > tally.own_output:
            self._excess[index] = sent - tally.own_input, got - tally.own_output

    def _add_uncovered(self, order: list[Node], bare: set[int]) -> None:
        """A model span with no usage is a call, unless the usage of a span above stands for it."""
        covered, in_call = [False] * len(order), [False] * len(order)
        for index, node in enumerate(order):
            if node.above >= 0 and covered[node.above]:
                under_model = order[node.above].reading.role == MODEL
                covered[index] = not (under_model and node.reading.role in (AGENT, TOOL))
            # A suspect within a model span is a step of that call.
            in_call[index] = node.above >= 0 and (
                in_call[node.above] or order[node.above].reading.role == MODEL
            )
            in_call[index] &= node.reading.role == OTHER
            if index in bare and not (covered[index] or in_call[index]):
                self.counted.calls.add(index)
            covered[index] |= index in self.counted.calls


def _unexplained(excess: dict[int, Tokens], order: list[Node]) -> set[int]:
    """What is just what the same agent stated at the end of an earlier run is a running total."""
    ended: dict[tuple[str | None, Tokens], int] = {}
    for node in order:
        if node.reading.role == AGENT and node.reading.has_usage:
            ended.setdefault((node.reading.name, _tokens(node.reading)), node.span.end_ns)
    return {
        index
        for index, more in excess.items()
        if not 0 < ended.get((order[index].reading.name, more), 0) <= order[index].span.start_ns
    }


def _is_whole(stated: Tokens, tally: Tally) -> bool:
    """One count may fall short, by the cache or the reasoning."""
    sent, got = stated
    fits = sent <= tally.input and got <= tally.output
    return fits and (sent == tally.input or got == tally.output)


def _is_apart(reading: Reading, stated: Tokens, tally: Tally) -> bool:
    """An agent with no call on record, that states less than its children used, states its own."""
    if reading.role != AGENT or tally.own_calls or not any(stated) or _is_whole(stated, tally):
        return False
    return stated[0] < tally.input or stated[1] < tally.output


def _absorb(call: Reading, outer: Reading, tally: Tally) -> bool:
    """Stacked instrumentations each know a part of one call. Say whether these two are one."""
    if call.usage is None:  # One of our own spans, which needs no help.
        return True
    if (whole := merged(call.usage, outer.usage or Usage())) is None:
        return False
    before, call.usage = _tokens(call), whole
    sent, got = (now - then for now, then in zip(_tokens(call), before, strict=True))
    tally.input, tally.output = tally.input + sent, tally.output + got
    if tally.own_calls:
        tally.own_input, tally.own_output = tally.own_input + sent, tally.own_output + got
    _complete(call, outer)
    call.steps = call.steps or outer.steps
    if call.cost_usd is None:
        call.cost_usd = outer.cost_usd or None
    elif (outer.cost_usd or 0) > call.cost_usd * _ROUNDING and outer.role != MODEL:
        call.doubts += (SOURCE_TOTAL,)
    is_blind = outer.role != MODEL or "no_cache" in outer.doubts
    if whole.cache_read_tokens is not None or not is_blind:
        call.doubts = tuple(code for code in call.doubts if code != "no_cache")
    if whole.cache_write_tokens:
        call.doubts = tuple(code for code in call.doubts if code != "no_cache_writes")
    call.doubts += tuple(code for code in outer.doubts if code in _OF_BOTH)
    return True


def _complete(call: Reading, outer: Reading) -> None:
    call.model = call.model or outer.model
    call.response_id = call.response_id or outer.response_id
    call.request_id = call.request_id or outer.request_id


def _add(tally: Tally, call: Reading) -> None:
    sent, got = _tokens(call)
    tally.calls += 1
    tally.input += sent
    tally.output += got
    tally.own_calls += 1
    tally.own_input += sent
    tally.own_output += got
    tally.near_calls += 1
    tally.last = tally.near = call


def _pass_up(tally: Tally, role: str, tallies: dict[int, Tally], above: int) -> None:
    if role == MODEL:
        tally.models = True
    elif role != OTHER:
        tally.near_calls, tally.near, tally.models = 0, None, False
        if role == AGENT:
            tally.own_calls = tally.own_input = tally.own_output = 0
    whole = tallies.setdefault(above, tally)
    if whole is not tally:
        whole.calls += tally.calls
        whole.input += tally.input
        whole.output += tally.output
        whole.own_calls += tally.own_calls
        whole.own_input += tally.own_input
        whole.own_output += tally.own_output
        whole.near_calls += tally.near_calls
        whole.last, whole.near = whole.last or tally.last, whole.near or tally.near
        whole.models |= tally.models


def _tokens(reading: Reading) -> Tokens:
    usage = reading.usage
    return (usage.input_tokens or 0, usage.output_tokens or 0) if usage else (0, 0)
