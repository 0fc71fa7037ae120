"""Reads the most that a request can use, in any of the providers' formats."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from dispatcher.budget.calls import Bound
from dispatcher.models.api import Json, part, plain
from shp_trace.core.usage import stated

_PROVIDERS = {
    "openai.com": "openai",
    "anthropic.com": "anthropic",
    "azure.com": "azure",
    "cerebras.ai": "cerebras",
    "deepinfra.com": "deepinfra",
    "deepseek.com": "deepseek",
    "fireworks.ai": "fireworks",
    "googleapis.com": "google",
    "groq.com": "groq",
    "mistral.ai": "mistral",
    "moonshot.ai": "moonshotai",
    "novita.ai": "novita",
    "ollama.com": "ollama",
    "openrouter.ai": "openrouter",
    "perplexity.ai": "perplexity",
    "together.ai": "together",
    "together.xyz": "together",
    "x.ai": "x-ai",
}
# These are told apart by more than their domain. Ollama is known by its port.
_ADDRESSES = {
    "vertex": r"([\w-]+-)?aiplatform\.([\w.]+\.)?googleapis\.com(:\d+)?",
    "anthropic": r"claude\.googleapis\.com(:\d+)?",
    "aws": r"bedrock[\w.-]+\.(amazonaws\.com|api\.aws)(:\d+)?",
    "ollama": r".*:11434",
}
CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# A plain picture packs into few bytes. The dearest is gpt-4o-mini's: 2,833 and 8 tiles of 5,667.
IMAGE_TOKENS = 50_000
_MEDIA_TYPES = ("media_type", "mime_type", "mimeType")
# Fields that name input which the provider keeps or fetches, unless they hold a data: URL.
_REFERENCE = re.compile(
    r"conversation|container|cached_?[cC]ontent|file_?(id|ur[il]|Uri)"
    r"|((image|video|audio|document)_)?ur[il]"
)
# What these hold is only text to a provider, whatever its keys are called.
_LITERAL = frozenset(
    "tools functions response_format output_config text arguments args response metadata citations "
    "annotations responseSchema responseJsonSchema".split()
)
_CLIENT_TOOL = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|computer(_use_preview)?|"
    r"(bash|text_editor|computer|memory)_\d+|function_?[dD]eclarations"
)
_TOOL_FIELDS = ("web_search_options", "search_parameters", "plugins", "mcp_servers")
_SEARCHING_MODEL = re.compile(r":online$|-search-|deep-research|(^|/)(sonar|compound)")
_THINKS_OUTSIDE_CAP = re.compile(r"(^|/)grok(?!.*non-reasoning)")


def provider_of(backend: str | None) -> str | None:
    """Name the provider at an address, where it is a well-known one."""
    url = urlsplit(backend or "")
    known = (name for name, form in _ADDRESSES.items() if re.fullmatch(form, url.netloc.lower()))
    return next(known, _PROVIDERS.get(".".join((url.hostname or "").split(".")[-2:])))


def bound_of(body: Any, model: str, provider: str | None) -> Bound:
    """Bound a body that is JSON, an SDK's arguments, or just text."""
    if not isinstance(body, bytes | str):
        body = json.dumps(body, ensure_ascii=False, default=plain)
    raw = body if isinstance(body, bytes) else body.encode(errors="backslashreplace")
    fields = _fields(raw)
    messages, tools = fields.get("messages"), fields.get("tools")
    replies = [fields.get("n"), fields.get("best_of"), fields.get("candidate_count")]
    replies.append(part(fields, "generationConfig", "candidateCount"))
    attached = list(_attachments(fields))
    return Bound(
        model=model,
        provider=provider,
        body=raw,
        image_tokens=sum(max(IMAGE_TOKENS - n, 0) for n in attached if isinstance(n, int)),
        output_tokens=min(_counts([fields.get(name) for name in CAP_FIELDS]), default=None),
        replies=max(_counts(replies), default=1),
        follows=_word(fields, "previous_response_id"),
        recalls=tuple(_recalled(fields)),
        loaded_tools=raw.count(b'"tool_reference"'),
        hidden=tuple(sorted({name for name in attached if isinstance(name, str)})),
        unbounded=tuple(_unbounded(fields, model)),
        long_cache=b"1h" in raw and b"ttl" in raw,
        service_tier=stated(_word(fields, "service_tier") or _word(fields, "serviceTier")),
        speed=stated(_word(fields, "speed")),
        region=stated(_word(fields, "inference_geo")),
        message_count=len(messages) if isinstance(messages, list) else None,
        tool_count=len(tools) if isinstance(tools, list) else None,
    )


def _fields(raw: bytes) -> Json:
    found = None
    with suppress(ValueError):
        found = json.JSONDecoder().raw_decode(raw.decode(errors="replace").lstrip())[0]
    if not isinstance(found, dict):
        return {"input": found}
    extra = found.get("extra_body")  # An SDK lays these over the rest.
    return found | extra if isinstance(extra, dict) else found


def _word(fields: Json, name: str) -> str | None:
    return value if isinstance(value := fields.get(name), str) else None


def _counts(values: list[Any]) -> list[int]:
    return [int(value) for value in values if type(value) in (int, float) and 1 <= value < 2**63]


def _recalled(fields: Json) -> Iterator[str]:
    """Give each id that stands for an item of an earlier response, with none of its text."""
    items = fields.get("input")
    for item in items if isinstance(items, list) and fields.get("store") is not False else ():
        if isinstance(item, dict) and (id := _word(item, "id")):
            is_bare = not (item.get("encrypted_content") or item.get("content"))
            if is_bare and item.get("type") in ("reasoning", None):
                yield id


def _attachments(value: Any) -> Iterator[str | int]:
    """Name each input whose size the body does not show, and give the bytes of each image."""
    if isinstance(value, list):
        for item in value:
            yield from _attachments(item)
    elif isinstance(value, dict) and not str(value.get("type")).endswith("tool_use"):
        if value.get("type") == "item_reference":
            yield "item_reference"
        for name, item in value.items():
            if not item or name in _LITERAL:
                continue
            if isinstance(item, str):
                yield from _attached(name, item, value)
            elif name in ("conversation", "container", "prompt", "audio") and part(item, "id"):
                yield name
            else:
                yield from _attachments(item)


def _attached(name: str, text: str, beside: Json) -> Iterator[str | int]:
    if name == "data":
        kind = next(filter(None, map(beside.get, _MEDIA_TYPES)), "text")
    elif name == "file_data" or _REFERENCE.fullmatch(name):
        kind = text[5:100] if text.startswith("data:") else ""
    else:
        return
    medium = str(kind).partition("/")[0]
    if medium == "image":
        yield len(text)
    elif medium not in ("text", "audio"):  # A PDF or a video can pack any number of tokens.
        yield f"inline {str(kind).partition(';')[0]}" if kind else name


def providers_tools(tools: Any) -> Iterator[str]:
    """Name each tool that is not known to be the client's."""
    for tool in tools if isinstance(tools, list) else ():
        if isinstance(tool, dict) and (tool.get("type") or "name" not in tool):
            for kind in [str(tool["type"])] if tool.get("type") else tool:
                if not (_CLIENT_TOOL.fullmatch(kind) or _is_set_to_client(tool)):
                    yield f"the provider's tool {kind}"
            yield from providers_tools(tool.get("tools"))


def _is_set_to_client(tool: Json) -> bool:
    """Either side can run these two."""
    if tool.get("type") == "shell":
        return bool(part(tool, "environment", "type") == "local")
    return tool.get("type") == "tool_search" and tool.get("execution") == "client"


def _unbounded(fields: Json, model: str) -> Iterator[str]:
    """Name what the provider does on its own account."""
    yield from providers_tools(fields.get("tools"))
    yield from (f"the provider's {n}" for n in _TOOL_FIELDS if fields.get(n) not in (None, []))
    if "compact" in str(fields.get("context_management")):
        yield "the provider's compaction"
    if fields.get("fallbacks") or fields.get("models"):
        yield "a fallback to another model"
    if fields.get("prediction"):
        yield "rejected prediction tokens"
    if _SEARCHING_MODEL.search(model):
        yield f"the searches of {model}"
    if _THINKS_OUTSIDE_CAP.search(model):
        yield f"the reasoning of {model}, which its output cap leaves out"
