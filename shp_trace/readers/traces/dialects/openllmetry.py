"""OpenLLMetry, by Traceloop."""

from shp_trace.readers.traces.facts import (
    AGENT,
    EMBEDDING,
    MODEL,
    TOOL,
    UNCOUNTED,
    WORKFLOW,
    Dialect,
    Facts,
)
from shp_trace.readers.traces.span import Span


def _refine(span: Span, facts: Facts) -> None:
    # It copies Bedrock's input count, which leaves out the cache, and makes the total from that.
    facts["cache_beside"] = True


DIALECT = Dialect(
    names={
        "input_tokens": "llm.usage.prompt_tokens",
        "output_tokens": "llm.usage.completion_tokens",
        "model": "llm.response.model llm.request.model",
        "total_tokens": "llm.usage.total_tokens",
        "reasoning_tokens": "llm.usage.reasoning_tokens",
        **dict.fromkeys(("agent", "tool"), "traceloop.entity.name"),
        **dict.fromkeys(("prompt", "arguments"), "traceloop.entity.input"),
        **dict.fromkeys(("answer", "result"), "traceloop.entity.output"),
    },
    roles={
        "traceloop.span.kind": {"agent": AGENT, "workflow": WORKFLOW, "tool": TOOL},
        "llm.request.type": {
            "chat": MODEL,
            "completion": MODEL,
            "embedding": EMBEDDING,
            "rerank": UNCOUNTED,
            "image_generation": UNCOUNTED,
        },
    },
    repeats="gen_ai.usage.token_type llm.usage.token_type",
    refine=_refine,
    scopes=("opentelemetry.instrumentation.bedrock",),
    prefixes=("bedrock.converse", "bedrock.completion"),
)
