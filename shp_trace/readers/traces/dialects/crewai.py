"""CrewAI, as OpenInference traces it.

A crew's `token_usage` is no check: it counts a model once for each agent that shares it.
"""

from shp_trace.readers.traces.facts import AGENT, TOOL, Dialect, Facts, object_in
from shp_trace.readers.traces.span import Span

NAMELESS = "coworker"
_DELEGATING = ("Delegate work to coworker", "Ask question to coworker")


def _refine(span: Span, facts: Facts) -> None:
    role = facts.get("role")
    if role == AGENT:
        # The span is named ROLE.METHOD or ROLE.TASK.METHOD.
        named = span.name.rpartition(".")[0] or span.name
        name = str(span.attributes.get("graph.node.id") or facts.get("agent") or named).strip()
        facts["agent"] = name
        facts["title"] = named.removeprefix(f"{name}.") if named.startswith(f"{name}.") else None
    elif role == TOOL and facts.get("tool") in _DELEGATING:
        asked = object_in(facts.get("arguments"))
        asked = object_in(asked.get("kwargs")) or asked
        # A coworker has no span of its own. One that does not exist gives this text.
        if not str(facts.get("result")).lstrip().startswith("Error executing tool"):
            facts["delegate"] = str(asked.get("coworker") or NAMELESS).strip(" \n\"'[]")


DIALECT = Dialect(
    refine=_refine,
    marks="crew_key task_key",
    scopes=("openinference.instrumentation.crewai",),
    prefixes=_DELEGATING,
    advice={
        "no_calls": "CrewAI's instrumentation records no model calls by itself. Add the one for "
        "your model's SDK, such as OpenAIInstrumentor from openinference-instrumentation-openai, "
        "or give CrewAIInstrumentor().instrument() use_event_listener=True."
    },
)
