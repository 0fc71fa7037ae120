"""smolagents, as OpenInference traces it."""

from shp_trace.readers.traces.facts import AGENT, MODEL, Dialect, Facts
from shp_trace.readers.traces.span import Span

_MODELS = "OpenAIModel OpenAIServerModel AzureOpenAIModel AzureOpenAIServerModel LiteLLMModel"


def _refine(span: Span, facts: Facts) -> None:
    if facts.get("role") == AGENT:
        facts.setdefault("agent", span.name.removesuffix(".run"))
    elif facts.get("role") == MODEL:
        facts["doubts"] = ["no_cache"]


DIALECT = Dialect(
    refine=_refine,
    marks="smolagents.max_steps",
    scopes=("openinference.instrumentation.smolagents",),
    prefixes=tuple(f"{name}.generate" for name in _MODELS.split()),
    advice={
        "no_cache": "The instrumentation of smolagents records no cache reads, so all input is "
        "priced as fresh. Add the one for your model's SDK, such as OpenAIInstrumentor from "
        "openinference-instrumentation-openai, which records them."
    },
)
