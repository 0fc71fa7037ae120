"""MLflow Tracing, in whose attributes each value is JSON. See `mlflow/tracing/constant.py`."""

from shp_trace.readers.traces.facts import (
    AGENT,
    EMBEDDING,
    MODEL,
    OTHER,
    TOOL,
    UNCOUNTED,
    WORKFLOW,
    Dialect,
    Facts,
    decoded,
    object_in,
)
from shp_trace.readers.traces.span import Span

# Despite these names, the input includes the cache.
_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "total_tokens": "total_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
    "cache_creation_input_tokens_above_1hr": "cache_write_1h_tokens",
}
_QUOTED = ("model", "provider", "region", "conversation")
_ROLES = {
    "agent": AGENT,
    "workflow": WORKFLOW,
    "tool": TOOL,
    "llm": MODEL,
    "chat_model": MODEL,
    "embedding": EMBEDDING,
}


def _refine(span: Span, facts: Facts) -> None:
    given = span.attributes
    for fact in _QUOTED:
        if isinstance(plain := decoded(facts.get(fact)), str | None):
            facts[fact] = plain
    for key, count in object_in(given.get("mlflow.chat.tokenUsage")).items():
        if key in _COUNTS:
            facts.setdefault(_COUNTS[key], count)
        elif count:
            facts.setdefault("unknown", []).append(f"mlflow.chat.tokenUsage.{key}")
    facts.setdefault("cost_usd", object_in(given.get("mlflow.llm.cost")).get("total_cost"))
    if facts.get("role") == MODEL:
        facts["reply"] = given.get("mlflow.spanOutputs")
        is_langchain = decoded(given.get("mlflow.message.format")) == "langchain"
        is_caching = facts.get("cache_read_tokens") and "claude" in str(facts["model"])
        if is_langchain and is_caching and not facts.get("cache_write_tokens"):
            facts["doubts"] = ["no_cache_writes"]
    elif span.name.startswith("AgentRunner.run"):  # Each agent of the run has a span of its own.
        facts["role"] = OTHER
    elif facts["model"] and decoded(given.get("mlflow.spanType")) == "RERANKER":
        facts["role"] = UNCOUNTED


DIALECT = Dialect(
    names={
        "model": "mlflow.llm.model",
        "provider": "mlflow.llm.provider",
        "region": "mlflow.llm.region",
        **dict.fromkeys(("prompt", "arguments"), "mlflow.spanInputs"),
        **dict.fromkeys(("answer", "result"), "mlflow.spanOutputs"),
    },
    roles={"mlflow.spanType": _ROLES | {f'"{word}"': role for word, role in _ROLES.items()}},
    refine=_refine,
    marks="mlflow.spanType mlflow.chat.tokenUsage mlflow.llm.model mlflow.llm.cost",
)
