"""Why a trace's amounts may not be exact. A dialect may word the advice for its own case."""

from functools import cache

from shp_trace.readers.protocol import Doubt
from shp_trace.readers.totals import SOURCE_TOTAL
from shp_trace.readers.traces.dialects import DIALECTS

_ALL = (
    Doubt(
        SOURCE_TOTAL,
        "at_least",
        "A span states more usage than the calls under it show. Either it keeps a running total, "
        "or spans are missing: give all the trace's files, and export with "
        "OTEL_TRACES_SAMPLER=always_on.",
    ),
    Doubt(
        "lost_spans",
        "at_least",
        "Spans name parents that are not in the input, so model calls may be missing too. Give all "
        "the trace's files, and have the program flush its spans before it exits. If a filter lets "
        "only GenAI spans through, as Langfuse's does by default, no call need be lost: export "
        "their parents too.",
    ),
    Doubt(
        "no_calls",
        "at_least",
        "An agent ran, and no model call is on record under it. Add the OpenTelemetry "
        "instrumentation for your model's SDK, and give all the trace's files.",
    ),
    Doubt(
        "no_usage",
        "at_least",
        "A model call's span has no token counts. A streamed call has them only on request: set "
        "stream_options.include_usage, or your framework's switch for it.",
    ),
    Doubt(
        "failed_call",
        "at_least",
        "A model call failed with no token counts, and in a way that the provider may still bill. "
        "Only the provider's own usage report can say.",
    ),
    Doubt(
        "untold_attempt",
        "at_least",
        "A request was sent again, and its span has neither the tokens nor the status of an "
        "earlier attempt. That was free if it was turned away, and may be billed if its answer had "
        "begun. Only the provider's own usage report can say.",
    ),
    Doubt(
        "uncounted_call",
        "at_least",
        "A call for images, speech, transcription or reranking has no counts that we can price. "
        "State its cost on its span as gen_ai.usage.cost.amount.",
    ),
    Doubt(
        "unknown_usage",
        "at_least",
        "A span has a count that we do not know, and that may be billed: `shp-trace query "
        "input_problems` names it. State the cost on the span as gen_ai.usage.cost.amount.",
    ),
    Doubt(
        "unknown_cache",
        "estimate",
        "A span counts its cache under a name that we do not know: `shp-trace query "
        "input_problems` gives it. State reads as gen_ai.usage.cache_read.input_tokens.",
    ),
    Doubt(
        "foreign_usage",
        "at_least",
        "A span has token counts under names of no convention. State them as "
        "gen_ai.usage.input_tokens and gen_ai.usage.output_tokens, with gen_ai.request.model.",
    ),
    Doubt(
        "summed",
        "estimate",
        "Only a sum of calls is on record, and their rates may differ by model or by length. Add "
        "the OpenTelemetry instrumentation for your model's SDK.",
    ),
    Doubt(
        "no_cache_writes",
        "at_least",
        "MLflow's LangChain tracer leaves out Claude's cache writes, which cost more than fresh "
        "input. LangChainInstrumentor from openinference-instrumentation-langchain has them.",
    ),
    Doubt(
        "no_reasoning",
        "at_least",
        "The instrumentation leaves the thinking out of the output. Add the one for your model's "
        "SDK.",
    ),
    Doubt(
        "zero_cost",
        "at_least",
        "A span states a cost of 0 for a call that used tokens, as instrumentations do for a model "
        "that they cannot price. Give yours the model's price, or have it state no cost.",
    ),
    Doubt(
        "no_cache",
        "at_most",
        "The instrumentation records no cache reads, so all input is priced as fresh. Add the one "
        "for your model's SDK.",
    ),
    Doubt(
        "compaction",
        "estimate",
        "A span does not say how much of a compaction's input was cached, so it is priced as "
        "fresh. Only the provider's own usage report can say.",
    ),
)
_BY_CODE = {doubt.code: doubt for doubt in _ALL}


@cache
def doubt(code: str, dialect: str | None = None) -> Doubt:
    plain = _BY_CODE[code]
    advice = DIALECTS[dialect].advice.get(code) if dialect in DIALECTS and dialect else None
    return plain._replace(advice=advice) if advice else plain
