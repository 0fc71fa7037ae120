"""The OpenAI Agents SDK, where its instrumentations fall short."""

from shp_trace.readers.traces.facts import AGENT, MODEL, WORKFLOW, Dialect, Facts
from shp_trace.readers.traces.span import Span

DESCRIPTION, CONTRIB = "gen_ai.agent.description", "OpenAI Agents instrumentation"


def _refine(span: Span, facts: Facts) -> None:
    is_contrib = span.attributes.get(DESCRIPTION) == CONTRIB
    if not (is_contrib or "openai_agents" in span.scope):
        return
    role = facts.get("role")
    if role == AGENT and "agent" not in facts:
        facts["role"] = WORKFLOW
    # OpenInference has the cache for the Responses API, but not for chat completions.
    elif role == MODEL and (is_contrib or span.name == "generation"):
        facts["doubts"] = ["no_cache"]


DIALECT = Dialect(
    refine=_refine,
    marks=DESCRIPTION,
    scopes=(
        "opentelemetry.instrumentation.openai_agents",
        "openinference.instrumentation.openai_agents",
    ),
    advice={
        "no_cache": "This instrumentation of the OpenAI Agents SDK records no cache reads, so all "
        "input is priced as fresh. Add OpenAIInstrumentor from "
        "openinference-instrumentation-openai, which records them."
    },
)
