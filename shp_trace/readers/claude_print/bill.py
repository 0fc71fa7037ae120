"""Makes the calls that were printed add up to the result that follows them.

A reply is printed before its output is counted. A child's last call is not printed at all, nor are
those of its own children, nor side calls. Only the result has them, as sums for each model.
"""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate, pairwise

from shp_trace.core.prices.names import spellings
from shp_trace.core.usage import BadUsage, Usage, anthropic_usage
from shp_trace.readers.claude_code.lines import MAIN
from shp_trace.readers.claude_print.lines import Line, ModelUsage
from shp_trace.readers.decoding import value_at
from shp_trace.readers.protocol import Call, Doubt

# Fresh input, cache reads, cache writes and output, and the ratio of their prices.
Counts = tuple[int, ...]
_WEIGHTS = (20, 2, 25, 100)
Sums = dict[str | None, tuple[Counts, float]]
_NOTHING = (0, 0, 0, 0), 0
_AMONG_CHILDREN = Doubt(
    "shared_among_children",
    "estimate",
    "Claude Code prints one sum for all its children, and each one's part of it is estimated. "
    "Its transcripts have them exactly.",
)

_EARLIER_RUNS = Doubt(
    "earlier_runs",
    "at_most",
    "Claude Code printed a cost that may include the runs that it resumed or forked. Read the "
    "outputs of all its runs in one command (into a store, with --reread), or add the transcript.",
)
_MAY_START_AGAIN = Doubt(
    "earlier_runs",
    "at_least",
    "A resumed run of Claude Code was taken to state the cost of the run before it too, as newer "
    "versions do. What it printed does not prove that. Add the transcript.",
)


class Bill:
    """The books of one conversation, which has a result after each turn."""

    def __init__(self) -> None:
        self._so_far: Sums = {}
        self._booked_tokens = 0
        self.follows_killed = self.lacks_a_reply = self._is_restorable = False
        self.begin_process()

    def begin_process(self) -> None:
        self._is_first, self._total_usd = True, 0.0
        self._beyond_own = 0, 0

    def settle(
        self, result: Line, printed: list[Call], children: Sequence[str], compacted: bool
    ) -> list[Call]:
        """Complete the calls since the last result. Give more calls for what they do not hold."""
        own = main_thread(result)
        stated = self._stated(result, own)
        self._total_usd = max(self._total_usd, result.total_cost_usd or 0)
        rest = _complete(result, stated, own, printed, children) if stated else []
        own, restores = own or _NOTHING[0], _restores(result)
        may_carry = self._is_first and restores and result.model_usage_since_last_result is None
        stretch = self._stretch(result, stated, own if may_carry else None)
        # Only calls with no id need it, and those that a later sum may hold.
        for call in printed + rest if rest or (stated and restores) else ():
            call.shared_by = stretch
        if may_carry and stated:
            doubts = self._doubts(result, stated, own, bool(children or compacted))
            for call in rest:
                call.doubts = [*call.doubts, *doubts]
        if restores:
            self._check_own(stated, own)
        self._is_first = self.follows_killed = False
        self._is_restorable = restores
        return rest

    def _doubts(self, result: Line, stated: Sums, own: Counts, has_cause: bool) -> list[Doubt]:
        """Judge a process's first result by what it states beyond the top agent's own calls."""
        searched = any(used.web_search_requests for used in (result.model_usage or {}).values())
        has_cause = bool(has_cause or searched or value_at(result.subagent_stats, "spawned"))
        # Other side calls go to a cheaper model.
        is_more = sum(stated[_dearest(stated)][0][:3]) > sum(own[:3])
        doubts = [_EARLIER_RUNS] if self.follows_killed or (is_more and not has_cause) else []
        was_reduced = stated != self._so_far
        return [*doubts, _MAY_START_AGAIN] if is_more and has_cause and was_reduced else doubts

    def _stretch(self, result: Line, stated: Sums, own: Counts | None) -> str:
        """Place a result in the conversation's running total of tokens, for `summed_calls.sql`.

        The three numbers are its start, the end of what may be earlier runs, and its end.
        """
        tokens, so_far = sum(_sum(stated)), sum(_sum(_by_model(result.model_usage or {})))
        start = max(self._booked_tokens, so_far - tokens)
        end = self._booked_tokens = start + tokens
        if not _restores(result):
            return f"- - {end}"  # No later sum takes this one up.
        return f"{start} {max(start, end - sum(own)) if own else start} {end}"

    def _check_own(self, stated: Sums, own: Counts) -> None:
        """The main thread's counts and the models' differ over a reply that broke off."""
        beyond = [whole - part for whole, part in zip(_sum(stated), own, strict=True)]
        sent, got = self._beyond_own[0] + sum(beyond[:3]), self._beyond_own[1] + beyond[3]
        self._beyond_own = sent, got
        self.lacks_a_reply |= sent < 0 or (sent == 0 and got != 0)

    def _stated(self, result: Line, own: Counts | None) -> Sums:
        earlier, sums = self._so_far, _by_model(result.model_usage or {})
        self._so_far = sums or earlier
        if result.model_usage_since_last_result is not None:
            return _by_model(result.model_usage_since_last_result)
        if not sums:  # The oldest versions state the top agent's tokens, and a cost.
            if own:
                return {None: (own, result.total_cost_usd or 0)}
            unbooked = (result.total_cost_usd or 0) - self._total_usd
            return {None: (_NOTHING[0], unbooked)} if unbooked > 0 else {}
        grown: Sums = {}
        for model, (counts, usd) in sums.items():
            counts_before, usd_before = earlier.get(model, _NOTHING)
            grown[model] = _less(counts, counts_before), usd - usd_before
        # The sums run on through a process. In the next they may start again.
        has_fallen = any(
            any(_less(counts, sums.get(model, _NOTHING)[0]))
            for model, (counts, _) in earlier.items()
        )
        if has_fallen or any(usd < 0 for _, usd in grown.values()):
            return sums
        if self._is_first and not (_restores(result) and self._is_restorable):
            return grown if _sum(grown) == own else sums
        # The result before may have been held back, and have had this turn in it.
        return grown if result.result_index or sum(_sum(grown)) >= sum(own or ()) else sums


def _complete(
    result: Line, stated: Sums, own: Counts | None, printed: list[Call], children: Sequence[str]
) -> list[Call]:
    tops = [call for call in printed if call.agent == MAIN]
    if own and len({call.model for call in tops}) == 1:
        _add_output(own[3] - _output(tops), tops)
    # A relay may give a model another name than the one that was asked for.
    dearest = _dearest(stated)
    by_model: dict[str | None, list[Call]] = {model: [] for model in stated}
    for call in printed:
        by_model.get(_plain(call.model), by_model[dearest]).append(call)
    silent = set(children) - {call.agent for call in printed}
    rest: list[Call] = []
    for model, (counts, usd) in stated.items():
        calls = by_model[model]
        users = silent | {call.agent for call in calls}
        more = _rest(f"{result.uuid}:{model}", counts, calls, [c for c in children if c in users])
        if usd > 0 and not (calls or more):
            more = [Call(f"{result.uuid}:{model}:{usd}", MAIN, None, Usage())]
        for call in more:
            call.model = calls[0].model if calls else model
        below = [call for call in calls if call.agent != MAIN] + more
        _add_output(counts[3] - _output(calls), below or calls)
        _state_cost(usd, calls + more)
        rest += more
    for call in printed + rest if len(children) > 1 else ():
        call.doubts = call.doubts if call.agent == MAIN else [_AMONG_CHILDREN]
    return rest


def _restores(result: Line) -> bool:
    """Since 2.1.277 a resumed process takes up the sums. The numbering began just before."""
    return result.result_index is not None


def _dearest(stated: Sums) -> str | None:
    return max(stated, key=lambda model: stated[model][1])


def _sum(stated: Sums) -> Counts:
    return tuple(sum(counts[kind] for counts, _ in stated.values()) for kind in range(4))


def _by_model(given: dict[str, ModelUsage]) -> Sums:
    stated: Sums = {}
    for name, used in given.items():
        reads, writes = used.cache_read_input_tokens, used.cache_creation_input_tokens
        counts = used.input_tokens, reads, writes, used.output_tokens
        known, usd = stated.get(_plain(name), _NOTHING)
        added = tuple(a + (b or 0) for a, b in zip(known, counts, strict=True))
        stated[_plain(name)] = added, usd + (used.cost_usd or 0)
    return stated


def _plain(model: str | None) -> str | None:
    return model and spellings(model)[-1]


def main_thread(result: Line) -> Counts | None:
    with suppress(BadUsage):
        usage = anthropic_usage(result.usage or {}).usage
        return _counts(usage) if usage.input_tokens else None
    return None


def _counts(usage: Usage) -> Counts:
    reads, writes = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    return (usage.input_tokens or 0) - reads - writes, reads, writes, usage.output_tokens or 0


def _less(counts: Counts, *parts: Counts) -> Counts:
    return tuple(max(0, whole - sum(rest)) for whole, *rest in zip(counts, *parts, strict=True))


def _output(calls: list[Call]) -> int:
    return sum(call.usage.output_tokens or 0 for call in calls)


def _rest(key: str, counts: Counts, calls: list[Call], children: Sequence[str]) -> list[Call]:
    """Give a call to each child, or else to the top agent, for the input that was not printed."""
    left = _less(counts, *(_counts(call.usage) for call in calls))[:3]
    if not any(left):
        return []
    agents = children or [MAIN]
    parts = zip(agents, *(_split(count, [1] * len(agents)) for count in left), strict=True)
    return [
        Call(f"{key}:{agent}", agent, None, Usage(fresh + reads + writes, 0, reads, writes))
        for agent, fresh, reads, writes in parts
    ]


def _add_output(missing: int, calls: list[Call]) -> None:
    if calls and missing > 0:
        for call, part in zip(calls, _split(missing, [1] * len(calls)), strict=True):
            call.usage.output_tokens = (call.usage.output_tokens or 0) + part


def _state_cost(usd: float, calls: list[Call]) -> None:
    weights = [
        sum(weight * max(0, n) for weight, n in zip(_WEIGHTS, _counts(call.usage), strict=True))
        or 1
        for call in calls
    ]
    for call, nano in zip(calls, _split(round(usd * 10**9), weights), strict=True):
        call.cost_usd = Decimal(nano).scaleb(-9) if usd else None
        call.usage.provider, call.incomplete = "anthropic", False


def _split(total: int, weights: Sequence[int]) -> list[int]:
    """Give whole parts that add up to the total."""
    whole = sum(weights)
    edges = [total * so_far // whole for so_far in accumulate(weights)]
    return [end - start for start, end in pairwise([0, *edges])]
