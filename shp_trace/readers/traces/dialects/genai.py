"""OpenTelemetry's GenAI conventions, under their current and their older names."""

import re

from shp_trace.readers.traces.facts import (
    AGENT,
    EMBEDDING,
    MODEL,
    TOOL,
    UNCOUNTED,
    WORKFLOW,
    Dialect,
    Facts,
    is_true,
)
from shp_trace.readers.traces.span import Span

# Instrumentations make up their own names for these operations.
_BILLED = re.compile("image|speech|transcri|translat|rerank|video|audio|ocr|embed", re.IGNORECASE)
_FREE = ("create_", "retriev", "execute_", "chain", "prompt", "parser")


def _refine(span: Span, facts: Facts) -> None:
    given = span.attributes
    if "role" not in facts and "model" in facts:
        operation = str(given.get("gen_ai.operation.name", span.name))
        if "gen_ai.operation.name" in given and _BILLED.search(operation):
            facts["role"] = EMBEDDING if "embed" in operation else UNCOUNTED
        elif not operation.startswith(_FREE):
            facts["suspect"] = "uncounted_call" if _BILLED.search(operation) else "no_usage"
    if is_true(given.get("gen_ai.guardrail.triggered")):
        facts["stop"] = "guardrail"
    if str(given.get("gen_ai.usage.cost.currency", "USD")).upper() != "USD":
        facts.pop("cost_usd", None)
        facts["unknown"] = ["gen_ai.usage.cost.currency"]


DIALECT = Dialect(
    names={
        "input_tokens": """gen_ai.usage.input_tokens gen_ai.usage.prompt_tokens
            gen_ai.response.prompt_tokens""",
        "output_tokens": """gen_ai.usage.output_tokens gen_ai.usage.completion_tokens
            gen_ai.response.completion_tokens""",
        "total_tokens": "gen_ai.usage.total_tokens",
        "cache_read_tokens": """gen_ai.usage.cache_read.input_tokens
            gen_ai.usage.cache_read_input_tokens gen_ai.usage.input_tokens.cached
            gen_ai.usage.cached_tokens gen_ai.usage.input_tokens_details.cached_tokens""",
        "cache_write_tokens": """gen_ai.usage.cache_write.input_tokens
            gen_ai.usage.cache_creation.input_tokens gen_ai.usage.cache_write_input_tokens
            gen_ai.usage.cache_creation_input_tokens gen_ai.usage.input_tokens.cache_write""",
        "reasoning_tokens": """gen_ai.usage.reasoning.output_tokens gen_ai.usage.reasoning_tokens
            gen_ai.usage.output_tokens.reasoning""",
        "input_audio_tokens": "gen_ai.usage.audio.input_tokens",
        "cache_audio_read_tokens": "gen_ai.usage.audio.cache_read.input_tokens",
        "output_audio_tokens": "gen_ai.usage.audio.output_tokens",
        "input_image_tokens": "gen_ai.usage.image.input_tokens",
        "cache_image_read_tokens": "gen_ai.usage.image.cache_read.input_tokens",
        "output_image_tokens": "gen_ai.usage.image.output_tokens",
        "web_searches": """gen_ai.usage.server_tool_use.web_search_requests
            gen_ai.usage.web_search_requests""",
        "service_tier": """openai.response.service_tier gen_ai.openai.response.service_tier
            gen_ai.response.service_tier""",
        "asked_tier": """openai.request.service_tier gen_ai.openai.request.service_tier
            gen_ai.request.service_tier""",
        "speed": "gen_ai.response.speed gen_ai.request.speed",
        "model": "gen_ai.response.model gen_ai.request.model",
        "provider": "gen_ai.provider.name llm.provider gen_ai.system",
        "response_id": "gen_ai.response.id",
        "cost_usd": "gen_ai.usage.cost.amount gen_ai.usage.cost",
        "status_code": "http.response.status_code",
        "server": "server.address",
        "port": "server.port",
        "failed": "error.type",
        "agent": "gen_ai.agent.name gen_ai.workflow.name",
        "conversation": "gen_ai.conversation.id session.id",
        "tool": "gen_ai.tool.name",
        "call_id": "gen_ai.tool.call.id",
        "prompt": "gen_ai.input.messages",
        "answer": "gen_ai.output.messages",
        "arguments": "gen_ai.tool.call.arguments",
        "result": "gen_ai.tool.call.result",
    },
    roles={
        "gen_ai.operation.name": {
            **dict.fromkeys(("chat", "generate_content", "text_completion"), MODEL),
            "embeddings": EMBEDDING,
            "invoke_agent": AGENT,
            "invoke_workflow": WORKFLOW,
            "execute_tool": TOOL,
        }
    },
    repeats="gen_ai.usage.text.* gen_ai.usage.cost.currency gen_ai.usage.cost.source",
    refine=_refine,
    marks="gen_ai.operation.name gen_ai.request.model llm.model_name gen_ai.usage.cost.currency",
)
