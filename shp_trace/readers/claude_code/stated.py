"""Sets what a conversation says that it cost, on its `cost-state` lines, against its calls."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct, field

from shp_trace.core.prices.names import spellings
from shp_trace.readers.claude_code.lines import Spot
from shp_trace.readers.decoding import LineDecoder
from shp_trace.readers.protocol import Call, Doubt
from shp_trace.readers.totals import SOURCE_TOTAL, is_amount, share, tokens_of

Placed = tuple[Spot, Call]

_UNLOGGED = Doubt(
    SOURCE_TOTAL,
    "at_least",
    "Claude Code's own total for a conversation has more in it than the transcripts. It does not "
    "log its calls for titles and searches, or a sub-agent's file is missing. `shp-trace run` "
    "records every call.",
)


class _ModelUsage(Struct, rename="camel"):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cost_usd: float = field(default=0, name="costUSD")

    @property
    def tokens(self) -> int:
        cached = self.cache_read_input_tokens + self.cache_creation_input_tokens
        return self.input_tokens + self.output_tokens + cached


class CostState(Struct, rename="camel"):
    """A running total of one process, or with a resumed one perhaps of those before it too."""

    total_usd: float = field(default=0, name="totalCostUSD")
    start_time: float = 0
    model_usage: dict[str, _ModelUsage] = {}
    has_unknown_model_cost: bool = False
    """Then its costs are guesses."""


decode_cost_state = LineDecoder(CostState, "a cost-state line")


def reconcile(states: Sequence[tuple[int, CostState]], calls: list[Placed]) -> Doubt | None:
    """Share each stated cost among its calls, and give a doubt if no call can bear some of it.

    Each state comes with the time of the line before it.
    """
    left = sorted(calls, key=lambda each: each[0].time_ns or 0)
    latest = {state.start_time: (ns, state) for ns, state in sorted(states, key=_size)}
    unlogged = False
    for nth, (until_ns, state) in enumerate(sorted(latest.values(), key=lambda s: -s[0])):
        covered = _covered(state, until_ns, left)
        if covered or not nth:
            unlogged |= _settle(state, [call for _, call in covered], str(nth))
        taken = {call.key for _, call in covered}
        left = [each for each in left if each[1].key not in taken]
    return _UNLOGGED if unlogged else None


def _size(state: tuple[int, CostState]) -> tuple[float, int]:
    return state[1].total_usd, state[0]


def _covered(state: CostState, until_ns: int, calls: list[Placed]) -> list[Placed]:
    """A state does not say which calls it is of, so take the stretch that fits its tokens best."""
    stretches = [
        [each for each in calls if since <= (each[0].time_ns or 0) <= until]
        for since in (state.start_time * 1e6, 0)
        for until in (until_ns or 2**63, 2**63)
    ]
    stated = sum(usage.tokens for usage in state.model_usage.values())
    if not stated:
        return stretches[0] or stretches[2]
    return min(stretches, key=lambda part: abs(stated - sum(tokens_of(call) for _, call in part)))


def _settle(state: CostState, calls: list[Call], name: str) -> bool:
    """Say whether the state has an amount that none of these calls can bear."""
    costs_hold = not state.has_unknown_model_cost
    stated: defaultdict[str, list[_ModelUsage]] = defaultdict(list)
    for model, usage in state.model_usage.items():
        stated[spellings(model)[-1]].append(usage)
    in_models = sum(usage.cost_usd for usage in state.model_usage.values())
    if not in_models and is_amount(state.total_usd) and costs_hold:
        share(state.total_usd, calls, name)
        return not calls
    families = {model: spellings(model or "")[-1] for model in {call.model for call in calls}}
    unlogged = costs_hold and state.total_usd > in_models + 1e-6
    for family, usages in stated.items():
        own = [call for call in calls if families[call.model] == family]
        tokens, usd = sum(u.tokens for u in usages), sum(u.cost_usd for u in usages)
        logged = list(accumulate(map(tokens_of, own)))
        if not own:
            unlogged |= bool(tokens or usd)
        elif logged[-1] < tokens:
            own[0].doubts = [*own[0].doubts, _UNLOGGED]
        if tokens:  # It was written before the later ones were made.
            own = [call for call, so_far in zip(own, logged, strict=True) if so_far <= tokens]
        if costs_hold and is_amount(usd):
            share(usd, own, f"{name} {family}")
    return unlogged
