"""The model calls of one trace, as a Sink takes them."""

from msgspec.structs import replace

from shp_trace.core.identity import derived_id
from shp_trace.core.usage import TURNED_AWAY, Usage
from shp_trace.readers.protocol import Call, Doubt, Sink
from shp_trace.readers.totals import SOURCE_TOTAL, share
from shp_trace.readers.traces.doubts import doubt
from shp_trace.readers.traces.facts import AGENT, MODEL, OTHER
from shp_trace.readers.traces.tree import Node

_ROUNDING = 1.001
_OF_PRICES = (
    "no_cache",
    "no_reasoning",
    "compaction",
    "unknown_usage",
    "unknown_cache",
    "summed",
)
_LONG_PROMPT = 200_000  # Above this, some models have higher rates.
_MOST_ATTEMPTS = 100  # A span may give only so many records.


class Calls:
    def __init__(self) -> None:
        self._calls: dict[Node, Call] = {}

    def add(self, node: Node, owner: str, under_no_agent: bool) -> bool:
        """Say whether a model may have worked on it."""
        span, reading = node.span, node.reading
        key = span.id if reading.role in (MODEL, OTHER) else derived_id(f"{span.id}:usage")
        call = Call(key, owner, reading.model, reading.usage or Usage(), reading.response_id)
        call.request_id, call.instrumentation = reading.request_id, reading.instrumentation
        call.cost_usd, call.status_code = reading.cost_usd, reading.status_code
        call.start = node.at(span.start_ns)
        is_loose = under_no_agent and call.cost_usd is None
        call.secondary = is_loose or (reading.copied and not reading.logged)
        self._calls[node] = call
        codes = reading.doubts
        if reading.role != MODEL and reading.has_usage and _is_unsure_sum(call, node):
            codes += ("summed",)
        if call.cost_usd:
            codes = tuple(code for code in codes if code not in _OF_PRICES) if codes else ()
        elif not reading.has_usage:
            if reading.stop or call.status_code in TURNED_AWAY:
                call.error_code, call.cost_usd = reading.stop or f"http_{call.status_code}", 0
                return not reading.stop
            codes = codes or ("failed_call" if span.failed else "no_usage",)
        elif call.usage.output_tokens is None or call.usage.input_tokens is None:
            codes = ("no_usage",)
        elif reading.role == MODEL and not call.usage.input_tokens:  # No call has no input.
            codes += ("no_usage",)
        if codes:
            call.doubts = [doubt(code, reading.dialect) for code in codes]
        return True

    def share(self, node: Node, only_of: str | None) -> None:
        """Share what a span's cost has over the costs stated below it among the other calls."""
        below = [call for call in self._below(node) if only_of in (None, call.agent)]
        unstated = [call for call in below if call.cost_usd is None and call.shared_usd is None]
        known = sum(float(call.cost_usd or call.shared_usd or 0) for call in below)
        stated = node.reading.cost_usd or 0
        if stated <= known * _ROUNDING:
            return
        if unstated:
            share(round(stated - known, 9), unstated, node.span.id)
        else:
            self.doubt(node, doubt(SOURCE_TOTAL, node.reading.dialect))

    def doubt(self, node: Node, given: Doubt) -> bool:
        """Put a doubt on the first call under a span, if there is one."""
        for call in self._below(node)[:1]:
            call.doubts = [*call.doubts, given]
            return True
        return False

    def _below(self, node: Node) -> list[Call]:
        return [self._calls[each] for each in node.descendants() if each in self._calls]

    def tell(self, out: Sink) -> None:
        for node, call in self._calls.items():
            at = node.at(node.span.end_ns or node.span.start_ns)
            out.call(at, call)
            for nth in range(min(node.reading.untold, _MOST_ATTEMPTS)):
                out.call(node.at(node.span.start_ns), _untold(call, nth))
            for step in node.reading.steps if call.cost_usd is None else ():
                beside = Call(derived_id(f"{call.key}:{step.key}"), call.agent, None, step.usage)
                beside.model, beside.instrumentation = (
                    step.model or call.model,
                    call.instrumentation,
                )
                beside.response_id = call.response_id and f"{call.response_id}:{step.key}"
                beside.usage = replace(step.usage, provider=call.usage.provider)
                beside.secondary = call.secondary
                out.call(at, beside)


def _untold(call: Call, nth: int) -> Call:
    """It is a call of its own, so that the doubt stays where a log's copy of the answer counts."""
    key, usage = derived_id(f"{call.key}:attempt:{nth}"), Usage(provider=call.usage.provider)
    return Call(key, call.agent, call.model, usage, doubts=[doubt("untold_attempt")])


def _is_unsure_sum(call: Call, node: Node) -> bool:
    """A parent's usage stands for its calls, which may have had other rates than their sum has."""
    below = (each.reading for each in node.descendants() if each.reading.role == MODEL)
    bare = [each for each in below if each.model and not each.has_usage]
    models = {each.model for each in bare}
    if len(models) == 1 and not call.model:
        call.model = bare[0].model
        call.usage.provider = bare[0].usage.provider if bare[0].usage else None
    may_be_many = len(bare) > 1 or (not bare and node.reading.role == AGENT)
    return len(models) > 1 or (may_be_many and (call.usage.input_tokens or 0) > _LONG_PROMPT)
