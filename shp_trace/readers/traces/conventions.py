"""Reads one span of anyone's trace: what it is, and what it says was used."""

import re
from typing import Any

from msgspec import Struct

from shp_trace.readers.traces.documents import Json

AGENT, MODEL, TOOL, OTHER = "agent", "model", "tool", "other"

# The first name that a span has is taken, since many carry old and new names side by side.
_TOKENS = {
    "promptTokens": """gen_ai.usage.input_tokens gen_ai.usage.prompt_tokens llm.token_count.prompt
        ai.usage.inputTokens ai.usage.promptTokens ai.usage.tokens""",
    "completionTokens": """gen_ai.usage.output_tokens gen_ai.usage.completion_tokens
        llm.token_count.completion ai.usage.outputTokens ai.usage.completionTokens""",
    "cachedTokens": """gen_ai.usage.cache_read.input_tokens gen_ai.usage.cache_read_input_tokens
        gen_ai.usage.details.cache_read_tokens gen_ai.usage.input_tokens.cached
        llm.token_count.prompt_details.cache_read ai.usage.inputTokenDetails.cacheReadTokens
        ai.usage.cachedInputTokens""",
    "cacheWriteTokens": """gen_ai.usage.cache_write.input_tokens
        gen_ai.usage.cache_creation.input_tokens gen_ai.usage.cache_write_input_tokens
        gen_ai.usage.cache_creation_input_tokens gen_ai.usage.details.cache_write_tokens
        llm.token_count.prompt_details.cache_write ai.usage.inputTokenDetails.cacheWriteTokens""",
}
_CALL = {
    "model": "gen_ai.response.model gen_ai.request.model llm.model_name ai.response.model "
    "ai.model.id embedding.model_name model_name model",
    "provider": "gen_ai.provider.name llm.provider gen_ai.system llm.system ai.model.provider",
    "responseId": "gen_ai.response.id ai.response.id",
    "costUSD": "gen_ai.usage.cost.amount llm.cost.total operation.cost gen_ai.cost.total_cost "
    "litellm.cost.total gen_ai.usage.cost",
    "statusCode": "http.response.status_code status_code",
}
_NAMES = {
    AGENT: "gen_ai.agent.name agent.name agent_name gen_ai.workflow.name traceloop.entity.name "
    "ai.telemetry.functionId".split(),
    TOOL: "gen_ai.tool.name tool.name ai.toolCall.name traceloop.entity.name tool_name".split(),
}
_CALL_ID = "gen_ai.tool.call.id tool.id ai.toolCall.id".split()
_CONTENT = {
    "prompt": "gen_ai.input.messages input.value ai.prompt".split(),
    "content": "gen_ai.output.messages output.value ai.response.text final_result".split(),
    "arguments": "gen_ai.tool.call.arguments input.value ai.toolCall.args tool_arguments".split(),
    "preview": "gen_ai.tool.call.result output.value ai.toolCall.result tool_response".split(),
}
_ALIASES = {field: names.split() for field, names in (_TOKENS | _CALL).items()}
_KNOWN = {name for names in _ALIASES.values() for name in names}

_USAGE = re.compile(r"(?:gen_ai|llm|ai)\.usage\.|llm\.token_count\.")
# Sums and subsets of the counts above, which change no total.
_HARMLESS = re.compile(
    r"total|reasoning|thought|\.partial\.|\.details\.|TokenDetails\.|_details\."
    r"|\.(?:text|image|audio)\.|\.cost\.(?:currency|source)$",
    re.IGNORECASE,
)
_ROLES = {
    "gen_ai.operation.name": {
        **dict.fromkeys(("invoke_agent", "invoke_workflow"), AGENT),
        **dict.fromkeys(("chat", "generate_content", "text_completion", "embeddings"), MODEL),
        "execute_tool": TOOL,
    },
    "openinference.span.kind": {"agent": AGENT, "llm": MODEL, "embedding": MODEL, "tool": TOOL},
    "traceloop.span.kind": {"agent": AGENT, "workflow": AGENT, "tool": TOOL},
    "llm.request.type": dict.fromkeys(("chat", "completion", "embedding"), MODEL),
}
_BY_NAME = {
    MODEL: re.compile(
        r"\.do(?:Generate|Stream|Embed)$|^claude_code\.llm_request$|^litellm_request$"
    ),
    TOOL: re.compile(r"^(?:ai\.toolCall|claude_code\.tool|running tool)$"),
    AGENT: re.compile(
        r"^(?:ai\.(?:generate|stream)(?:Text|Object)|claude_code\.interaction|agent run)$"
    ),
}


class Reading(Struct, omit_defaults=True):
    """A span's meaning, with none of its content unless that was asked for."""

    role: str
    name: str | None = None
    call: Json = {}
    call_id: str | None = None
    content: Json = {}
    thread: tuple[str, str | None, str | None] | None = None
    """Claude Code's spans name their agent: its id, its parent's id, and its type."""

    @property
    def has_usage(self) -> bool:
        return (
            "promptTokens" in self.call or "completionTokens" in self.call or "costUSD" in self.call
        )


def read_span(name: str, attributes: Json, include_content: bool) -> tuple[Reading, list[str]]:
    """Give the reading, and the names of the usage attributes that we do not know."""
    call = {f: v for f, names in _ALIASES.items() if (v := _first(attributes, names)) is not None}
    unknown = [
        key
        for key in attributes
        if _USAGE.match(key) and key not in _KNOWN and not _HARMLESS.search(key)
    ]
    if str(attributes.get("gen_ai.usage.cost.currency", "USD")).upper() != "USD":
        call.pop("costUSD", None)
        unknown.append("gen_ai.usage.cost.currency")
    role = _role(name, attributes)
    thread = None
    if name.startswith("claude_code."):
        thread = _claude_code(attributes, call, role)
    if _is_embedding(name, attributes) and "promptTokens" in call:
        call.setdefault("completionTokens", 0)
    reading = Reading(role, call=call, thread=thread)
    if role in _NAMES:
        reading.name = str(_first(attributes, _NAMES[role]) or name.removeprefix("invoke_agent "))
        reading.call_id = _text(_first(attributes, _CALL_ID))
        if include_content:
            reading.content = {f: _text(_first(attributes, names)) for f, names in _CONTENT.items()}
    return reading, unknown


def _role(name: str, attributes: Json) -> str:
    for key, roles in _ROLES.items():
        if role := roles.get(str(attributes.get(key)).lower()):
            return role
    return next((role for role, pattern in _BY_NAME.items() if pattern.search(name)), OTHER)


def _claude_code(
    attributes: Json, call: Json, role: str
) -> tuple[str, str | None, str | None] | None:
    """Its bare `input_tokens` leaves out the cache, and comes before any `gen_ai.usage`."""
    names = ("input_tokens", "cache_read_tokens", "cache_creation_tokens")
    fresh, reads, writes = (attributes.get(name, 0) for name in names)
    if role == MODEL and names[0] in attributes:
        sound = all(isinstance(n, int | float) and n >= 0 for n in (fresh, reads, writes))
        call["promptTokens"] = fresh + reads + writes if sound else "?"
        call |= {"cachedTokens": reads, "cacheWriteTokens": writes}
        call |= {"completionTokens": attributes.get("output_tokens"), "provider": "anthropic"}
    if not attributes.get("agent_id"):
        return None
    others = (_text(attributes.get(name)) for name in ("parent_agent_id", "query_source_safe"))
    return str(attributes["agent_id"]), next(others), next(others)


def _is_embedding(name: str, attributes: Json) -> bool:
    return any("embed" in str(text).lower() for text in (name, *map(attributes.get, _ROLES)))


def _first(attributes: Json, names: list[str]) -> Any:
    return next((attributes[n] for n in names if attributes.get(n) not in (None, "")), None)


def _text(value: Any) -> str | None:
    return None if value in (None, "") else str(value)
