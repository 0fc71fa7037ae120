"""OpenInference, which Arize Phoenix's instrumentations follow."""

from shp_trace.readers.traces.facts import (
    AGENT,
    EMBEDDING,
    MODEL,
    TOOL,
    UNCOUNTED,
    Dialect,
    Facts,
    object_in,
)
from shp_trace.readers.traces.span import Span
from shp_trace.readers.traces.usage import amount


def _refine(span: Span, facts: Facts) -> None:
    role = facts.get("role")
    if role == MODEL:
        # No attribute has the response's id or tier, but the output is often the whole reply.
        facts["reply"] = span.attributes.get("output.value")
        asked = span.attributes.get("llm.invocation_parameters")
        if "model" not in facts or "service_tier" in str(asked):  # It may list every tool too.
            facts.setdefault("model", object_in(asked).get("model"))
            facts.setdefault("asked_tier", object_in(asked).get("service_tier"))
        if "llm.cost.prompt" in span.attributes and "cost_usd" not in facts:
            parts = (amount(span.attributes.get(f"llm.cost.{p}")) for p in ("prompt", "completion"))
            facts["cost_usd"] = round(sum(filter(None, parts)), 9)
    elif role is None and "reranker.model_name" in span.attributes:
        facts["role"] = UNCOUNTED


DIALECT = Dialect(
    names={
        "input_tokens": "llm.token_count.prompt",
        "output_tokens": "llm.token_count.completion",
        "total_tokens": "llm.token_count.total",
        "cache_read_tokens": "llm.token_count.prompt_details.cache_read",
        "cache_write_tokens": "llm.token_count.prompt_details.cache_write",
        "reasoning_tokens": "llm.token_count.completion_details.reasoning",
        "input_audio_tokens": "llm.token_count.prompt_details.audio",
        "output_audio_tokens": "llm.token_count.completion_details.audio",
        "input_image_tokens": "llm.token_count.prompt_details.image",
        "output_image_tokens": "llm.token_count.completion_details.image",
        "model": "llm.model_name embedding.model_name reranker.model_name",
        "provider": "llm.system",
        "cost_usd": "llm.cost.total",
        "agent": "agent.name",
        "tool": "tool.name",
        "call_id": "tool.id",
        **dict.fromkeys(("prompt", "arguments"), "input.value"),
        **dict.fromkeys(("answer", "result"), "output.value"),
    },
    roles={
        "openinference.span.kind": {
            "agent": AGENT,
            "llm": MODEL,
            "embedding": EMBEDDING,
            "tool": TOOL,
        }
    },
    repeats="llm.token_count.prompt_details.cache_input llm.token_count.*_details.text",
    refine=_refine,
    marks="openinference.span.kind",
)
