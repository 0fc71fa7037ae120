"""The Vercel AI SDK, up to version 6. Later ones follow the GenAI conventions."""

import re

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

_ROLES = {
    MODEL: re.compile(r".*\.do(?:Generate|Stream)"),
    EMBEDDING: re.compile(r".*\.doEmbed"),
    UNCOUNTED: re.compile(r".*\.doRerank"),
    TOOL: re.compile(r"ai\.toolCall"),
    AGENT: re.compile(r"ai\.(?:generate|stream)(?:Text|Object)"),
}


def _refine(span: Span, facts: Facts) -> None:
    name = span.name.partition(" ")[0]
    for role, pattern in _ROLES.items():
        if pattern.fullmatch(name):
            facts.setdefault("role", role)
    if facts.get("role") == MODEL:
        said = object_in(span.attributes.get("ai.response.providerMetadata"))
        # Before version 6, only this has Anthropic's cache writes.
        facts["reply"] = said.get("anthropic")
        facts.setdefault("service_tier", object_in(said.get("openai")).get("serviceTier"))


DIALECT = Dialect(
    names={
        "input_tokens": "ai.usage.inputTokens ai.usage.promptTokens ai.usage.tokens",
        "output_tokens": "ai.usage.outputTokens ai.usage.completionTokens",
        "total_tokens": "ai.usage.totalTokens",
        "cache_read_tokens": """ai.usage.inputTokenDetails.cacheReadTokens
            ai.usage.cachedInputTokens""",
        "cache_write_tokens": "ai.usage.inputTokenDetails.cacheWriteTokens",
        "reasoning_tokens": "ai.usage.outputTokenDetails.reasoningTokens ai.usage.reasoningTokens",
        "model": "ai.response.model ai.model.id",
        "provider": "ai.model.provider",
        "response_id": "ai.response.id",
        "agent": "ai.telemetry.functionId",
        "tool": "ai.toolCall.name",
        "call_id": "ai.toolCall.id",
        "prompt": "ai.prompt",
        "answer": "ai.response.text",
        "arguments": "ai.toolCall.args ai.toolCall.input",
        "result": "ai.toolCall.result ai.toolCall.output",
    },
    repeats="ai.usage.inputTokenDetails.noCacheTokens ai.usage.outputTokenDetails.textTokens",
    refine=_refine,
    prefixes=("ai.",),
)
