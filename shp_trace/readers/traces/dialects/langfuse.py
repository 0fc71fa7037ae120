"""Langfuse's SDKs. See `langfuse/_client/attributes.py`, and its LangChain handler."""

import re

from shp_trace.readers.traces.facts import (
    AGENT,
    EMBEDDING,
    MODEL,
    TOOL,
    Dialect,
    Facts,
    decoded,
    is_true,
    object_in,
)
from shp_trace.readers.traces.span import Json, Span

_USAGE = "langfuse.observation.usage_details"
_COST = "langfuse.observation.cost_details"
# To start a span in a trace of the caller's choice, it makes up a parent and sets this.
_AS_ROOT = "langfuse.internal.as_root"
# Each token is under one key only, so a whole is the sum of the keys that these match.
_WHOLES = {
    "input_tokens": re.compile(
        r"input(?!_priority)(?:_.*)?|cache_(?:read|creation)_input_tokens|cached_modality_.*"
        r"|tool_use_prompt_token_count"
    ),
    "output_tokens": re.compile(r"output(?!_priority)(?:_.*)?|thoughts_token_count"),
}
_PARTS = {
    "total_tokens": re.compile(r"total(?:_tokens)?"),
    "cache_read_tokens": re.compile(r".*cache_read.*|.*cached_(?:tokens|content.*|modality.*)"),
    "cache_write_tokens": re.compile(
        r"(?:input_)?cache_(?:creation|write)(?:_input)?(?:_tokens)?|input_ephemeral_.*"
    ),
    "cache_write_1h_tokens": re.compile(r".*ephemeral_1h_input_tokens"),
    "reasoning_tokens": re.compile(r"output_.*reasoning(?:_tokens)?|thoughts_token_count"),
    "input_audio_tokens": re.compile(r"input_(?:modality_)?audio(?:_tokens)?"),
    "output_audio_tokens": re.compile(r"output_(?:modality_)?audio(?:_tokens)?"),
    "input_image_tokens": re.compile(r"input_(?:modality_)?image(?:_tokens)?"),
    "output_image_tokens": re.compile(r"output_(?:modality_)?image(?:_tokens)?"),
}
_TIER = re.compile(r"(?:in|out)put_(priority|flex)")
_REPEAT = re.compile(r".*ephemeral_5m_input_tokens|(?:in|out)put_priority.*")


def _refine(span: Span, facts: Facts) -> None:
    given = span.attributes
    details = object_in(given.get(_USAGE))
    if "prompt_tokens" in details or "input_tokens" in details:
        facts["reply"] = {"usage": details}
    elif details and "input_tokens" not in facts:
        _add_buckets({key.lower(): count for key, count in details.items() if count != 0}, facts)
        facts.setdefault("output_tokens", 0 if "output" in details else None)
    facts.setdefault("provider", decoded(given.get("langfuse.observation.metadata.ls_provider")))
    asked = object_in(given.get("langfuse.observation.model.parameters"))
    facts.setdefault("asked_tier", asked.get("service_tier"))
    if costs := object_in(given.get(_COST)):
        parts = [usd for usd in costs.values() if isinstance(usd, int | float)]
        facts.setdefault("cost_usd", costs.get("total", sum(parts) if parts else None))
    if is_true(given.get(_AS_ROOT)):
        facts["remote"] = True
    if given.get("langfuse.observation.level") == "ERROR":
        facts["failed"] = True


def _add_buckets(details: Json, facts: Facts) -> None:
    if "cached_content_token_count" in details:  # Gemini's, of which the modalities are parts.
        beside = sum(n for key, n in details.items() if key.startswith("cached_modality_"))
        details = {key: n for key, n in details.items() if not key.startswith("cached_modality_")}
        details["input_cached"] = beside
    unknown = set(details)
    for fact, pattern in (_WHOLES | _PARTS).items():
        if keys := list(filter(pattern.fullmatch, details)):
            unknown.difference_update(keys)
            counts = [details[key] for key in keys]
            faulty = (n for n in counts if not isinstance(n, int | float) or n < 0)
            facts[fact] = next(faulty, None) or sum(filter(None, counts))
    if by_life := sum(n for key, n in details.items() if key.startswith("input_ephemeral_")):
        # Where LangChain gives their sum too, both were taken off the input.
        facts["cache_write_tokens"] = by_life
        if details.get("input_cache_creation") and "input" not in details and "total" in details:
            facts["input_tokens"] = details["total"] - facts.get("output_tokens", 0)
    if tier := next(filter(None, map(_TIER.match, details)), None):
        facts["service_tier"] = tier[1]
    facts["unknown"] = [f"{_USAGE}.{key}" for key in sorted(unknown) if not _REPEAT.fullmatch(key)]


DIALECT = Dialect(
    names={
        "model": "langfuse.observation.model.name",
        "title": "langfuse.trace.name",
        **dict.fromkeys(("prompt", "arguments"), "langfuse.observation.input"),
        **dict.fromkeys(("answer", "result"), "langfuse.observation.output"),
    },
    roles={
        "langfuse.observation.type": {
            "agent": AGENT,
            "tool": TOOL,
            "generation": MODEL,
            "embedding": EMBEDDING,
        }
    },
    refine=_refine,
    marks=f"langfuse.observation.type {_USAGE} {_COST}",
)
