"""LangChain and LangGraph, whose metadata each instrumentation passes on in its own way.

No attribute marks an agent. It is a graph, which is known by having nodes directly under it.
"""

import msgspec

from shp_trace.readers.traces.facts import AGENT, OTHER, Dialect, Facts, decoded
from shp_trace.readers.traces.span import Json, Span

_PROPERTY = "traceloop.association.properties."
_PREFIXES = (_PROPERTY, "langfuse.observation.metadata.", "langsmith.metadata.")
_KEYS = [(f"{each}lc_agent_name", f"{each}langgraph_node") for each in _PREFIXES]
_FLAT = " ".join(key for pair in _KEYS for key in pair)


class _Metadata(msgspec.Struct, gc=False):
    lc_agent_name: str | None = None
    langgraph_node: str | None = None


_decode = msgspec.json.Decoder(_Metadata).decode


def _refine(span: Span, facts: Facts) -> None:
    role = facts.get("role", OTHER)
    if role not in (AGENT, OTHER):
        return
    said = _metadata(span.attributes)
    name = facts.get("agent") or span.name
    facts |= {"graph": name, "within": said.lc_agent_name}
    if name == said.langgraph_node:
        facts["is_node"] = True
        # OpenInference takes whatever has "agent" in its name for one.
        if name == "agent" or said.lc_agent_name not in (None, name):
            facts["role"] = OTHER


def _metadata(given: Json) -> _Metadata:
    if isinstance(text := given.get("metadata"), str):
        try:
            return _decode(text)
        except (ValueError, RecursionError):
            return _Metadata()
    for agent, node in _KEYS:
        if agent in given or node in given:
            return _Metadata(_unquoted(given.get(agent)), _unquoted(given.get(node)))
    return _Metadata()


def _unquoted(value: object) -> str | None:
    """Langfuse writes each value as JSON."""
    return str(decoded(value) if str(value).startswith('"') else value) if value else None


DIALECT = Dialect(
    names={"call_id": f"{_PROPERTY}lc_tool_call_id"},
    refine=_refine,
    marks=f"metadata langfuse.observation.metadata.is_langchain_root langsmith.span.kind {_FLAT}",
    scopes=("openinference.instrumentation.langchain", "opentelemetry.instrumentation.langchain"),
    advice={
        "no_usage": "LangChain got no token counts for a call. A streamed call has them only if "
        "its chat model is made with stream_usage=True."
    },
)
