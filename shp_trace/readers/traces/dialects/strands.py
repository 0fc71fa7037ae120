"""Strands Agents."""

from shp_trace.readers.traces.facts import TOOL, Dialect, Facts
from shp_trace.readers.traces.span import Span


def _refine(span: Span, facts: Facts) -> None:
    if facts.get("role") == TOOL:
        if span.attributes.get("gen_ai.tool.status") == "error":
            facts["failed"] = True
        facts["arguments_event"] = "gen_ai.tool.message"


DIALECT = Dialect(
    refine=_refine,
    marks="gen_ai.event.start_time gen_ai.tool.status",
    scopes=("strands.",),
    advice={
        "source_total": "A Strands agent states more usage than its calls show. If it was called "
        "before, that is its running total, and OTEL_SEMCONV_STABILITY_OPT_IN="
        "gen_ai_use_latest_invocation_tokens ends this doubt. If not, spans are missing."
    },
)
