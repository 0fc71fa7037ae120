"""MLflow Tracing, in whose attributes each value is JSON. See `mlflow/tracing/constant.py`."""

import re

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
_LEAST_CACHED_TOKENS = 512  # No Claude model caches a shorter prompt.
_ASKS_FOR_CACHE = re.compile(r"""cache(?:_control|Point)\\*["']:\s*{""")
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
        if is_langchain and "claude" in str(facts["model"]) and _may_hide_writes(span, facts):
            facts["doubts"] = ["no_cache_writes"]
    elif span.name.startswith("AgentRunner.run"):  # Each agent of the run has a span of its own.
        facts["role"] = OTHER
    elif facts["model"] and decoded(given.get("mlflow.spanType")) == "RERANKER":
        facts["role"] = UNCOUNTED


def _may_hide_writes(span: Span, facts: Facts) -> bool:
    """LangChain counts Claude's cache writes by their life, and MLflow then states 0."""
    if facts.get("cache_write_tokens"):
        return False
    if facts.get("cache_read_tokens"):
        return True
    if isinstance(sent := facts.get("input_tokens"), int) and sent < _LEAST_CACHED_TOKENS:
        return False
    asked, settings = (span.attributes.get(k) for k in ("mlflow.spanInputs", "invocation_params"))
    return not asked or bool(_ASKS_FOR_CACHE.search(f"{asked}{settings}"))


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
