"""Finds a call's id and usage in the provider's reply, which some spans carry whole."""

from typing import Any

import msgspec
from msgspec import Struct

from shp_trace.core.usage import BadUsage, Reading, anthropic_usage, gemini_usage, openai_usage
from shp_trace.readers.traces.span import Json


class _Item(Struct, gc=False):
    type: str | None = None
    status: str | None = None
    action: Any = None


class Reply(Struct, gc=False):
    """Only the fields that tell of the bill are decoded."""

    id: str | None = None
    model: str | None = None
    service_tier: str | None = None
    stop_reason: str | None = None
    usage: Json | None = None
    output: list[_Item] | None = None
    # Gemini's.
    responseId: str | None = None
    usageMetadata: Json | None = None
    # LangChain wraps a reply in these.
    generations: "list[list[_Generation]] | None" = None
    llm_output: "Reply | None" = None
    token_usage: Json | None = None


class _Fields(Struct, gc=False):
    response_metadata: Reply | None = None


class _Message(Struct, gc=False):
    kwargs: _Fields | None = None


class _Generation(Struct, gc=False):
    message: _Message | None = None


_decode = msgspec.json.Decoder(Reply).decode


def reply_in(given: Any) -> Reply | None:
    """An answer may be any JSON, so only what has usage is taken for a reply."""
    try:
        reply = _decode(given) if isinstance(given, str) else msgspec.convert(given, Reply)
    except (ValueError, RecursionError):
        return None
    if reply.generations:
        messages = (each.message for choices in reply.generations for each in choices)
        said = (each.kwargs.response_metadata for each in messages if each and each.kwargs)
        return next((each for each in (*said, reply.llm_output) if each and _has_id(each)), None)
    return reply if reply.usage or reply.usageMetadata else None


def _has_id(reply: Reply) -> bool:
    return bool(reply.id or reply.usage or reply.token_usage)


def usage_of(reply: Reply) -> Reading | None:
    raw = reply.usage or reply.token_usage or {}
    try:
        if reply.usageMetadata:
            return gemini_usage(reply.usageMetadata)
        if "prompt_tokens" in raw or "input_tokens_details" in raw or "total_tokens" in raw:
            items = [item for item in reply.output or () if item.type != "function_call"]
            rest = {"service_tier": reply.service_tier, "output": msgspec.to_builtins(items)}
            return openai_usage(raw, None, rest)
        if "input_tokens" in raw:
            return anthropic_usage(raw, None, {"stop_reason": reply.stop_reason})
    except BadUsage:
        pass
    return None
