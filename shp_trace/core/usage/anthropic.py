"""Reads the `usage` of Anthropic's Messages API."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, json

from shp_trace.core.usage.counts import Usage, reconciled, stated
from shp_trace.core.usage.reading import (
    Count,
    Json,
    Reading,
    Step,
    Whole,
    fields_of,
    parsed,
    unknown_in,
)


class _Lives(Struct, gc=False):
    ephemeral_5m_input_tokens: Count = None
    ephemeral_1h_input_tokens: Count = None


class _Output(Struct, gc=False):
    thinking_tokens: Count = None


class _Tools(Struct, gc=False):
    web_search_requests: Count = None


class _Counts(Struct, gc=False):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_creation: _Lives | None = None


class _Iteration(_Counts, gc=False):
    type: str | None = None
    model: str | None = None


class _Usage(_Counts, gc=False):
    output_tokens_details: _Output | None = None
    server_tool_use: _Tools | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: Sequence[_Iteration] | None = None
    total_tokens: Count = None  # Relays add it.


class _Plain(Struct, forbid_unknown_fields=True, frozen=True, gc=False):
    """A part of a usage in which every field is known, and every count is there or is 0."""


class _PlainLives(_Plain, frozen=True):
    ephemeral_5m_input_tokens: Whole = 0
    ephemeral_1h_input_tokens: Whole = 0


class _PlainOutput(_Plain, frozen=True):
    thinking_tokens: Whole = 0


class _PlainTools(_Plain, frozen=True):
    web_search_requests: Whole = 0
    web_fetch_requests: Whole = 0


class _PlainCounts(_Plain, frozen=True):
    input_tokens: Whole
    output_tokens: Whole
    cache_read_input_tokens: Whole = 0
    cache_creation_input_tokens: Whole = 0
    cache_creation: _PlainLives = _PlainLives()


class _PlainIteration(_PlainCounts, kw_only=True, frozen=True):
    type: Literal["message"]
    model: str | None = None


class _PlainUsage(_PlainCounts, frozen=True):
    output_tokens_details: _PlainOutput = _PlainOutput()
    server_tool_use: _PlainTools = _PlainTools()
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: Annotated[list[_PlainIteration], Meta(max_length=1)] | None = None


_decode_plain = json.Decoder(_PlainUsage).decode
_KNOWN = {
    # A fallback credit is already in the counts, and a fetch costs only its tokens.
    "": fields_of(_Usage, "fallback_credit"),
    "cache_creation": fields_of(_Lives),
    "output_tokens_details": fields_of(_Output),
    "server_tool_use": fields_of(_Tools, "web_fetch_requests"),
}
_BESIDE = {"advisor_message": "advisor", "compaction": "compaction"}
_SAMPLING = ("message", "fallback_message")


def anthropic_usage(raw: Json, provider: str | None = None, reply: Json | None = None) -> Reading:
    """Read a `usage`, or raise `BadUsage`. The `reply` says whether the model declined."""
    given = parsed(raw, _Usage)
    usage = _counted(given, provider)
    usage.service_tier = stated(given.service_tier)
    usage.speed = stated(given.speed)
    usage.region = stated(given.inference_geo)
    if given.output_tokens_details:
        usage.reasoning_tokens = given.output_tokens_details.thinking_tokens or None
    if given.server_tool_use:
        usage.web_searches = given.server_tool_use.web_search_requests or None
    if reply and reply.get("stop_reason") == "refusal" and not given.output_tokens:
        usage.maybe_free = True
    if given.total_tokens and not given.iterations:
        usage = reconciled(usage, given.total_tokens)
    unknown, steps = unknown_in(raw, _KNOWN), given.iterations
    if not steps or (len(steps) == 1 and steps[0].type == "message"):
        return Reading(usage, (), unknown)
    odd = {step.type for step in steps} - {*_BESIDE, *_SAMPLING}
    unknown += tuple(sorted(f"iterations.{kind}" for kind in odd))
    fallback = next((step.model for step in steps[::-1] if step.type == "fallback_message"), None)
    if not any(step.type == "fallback_message" for step in steps):
        sampled = sum(step.output_tokens or 0 for step in steps if step.type == "message")
        unknown += ("iterations.message",) if sampled > (given.output_tokens or 0) else ()
    return Reading(usage, tuple(_beside(given, steps, usage)), unknown, model=fallback)


def plain_usage(text: Raw | bytes, provider: str | None = None) -> Usage | None:
    """Read a `usage` from its JSON, if it has input and output and nothing unknown or odd."""
    try:
        given = _decode_plain(text)
    except ValueError:
        return None
    reads, writes = given.cache_read_input_tokens, given.cache_creation_input_tokens
    sent, lives = given.input_tokens + reads + writes, given.cache_creation
    hour = lives.ephemeral_1h_input_tokens
    if not (sent and given.output_tokens) or hour + lives.ephemeral_5m_input_tokens > writes:
        return None
    thought = given.output_tokens_details.thinking_tokens or None
    usage = Usage(sent, given.output_tokens, reads, writes, hour, provider, thought)
    usage.web_searches = given.server_tool_use.web_search_requests or None
    usage.service_tier, usage.speed = stated(given.service_tier), stated(given.speed)
    usage.region = stated(given.inference_geo)
    return usage


def _counted(given: _Counts, provider: str | None) -> Usage:
    """Anthropic counts the cache apart from the input; we count it within."""
    if given.input_tokens is None:
        return Usage(output_tokens=given.output_tokens, provider=provider)
    reads, writes = given.cache_read_input_tokens or 0, given.cache_creation_input_tokens or 0
    hour = 0  # Replies have had the split for as long as there has been a second life.
    if lives := given.cache_creation:
        hour = lives.ephemeral_1h_input_tokens or 0
        writes = max(writes, hour + (lives.ephemeral_5m_input_tokens or 0))
    whole = given.input_tokens + reads + writes
    return Usage(whole, given.output_tokens, reads, writes, hour, provider)


def _beside(given: _Usage, steps: Sequence[_Iteration], whole: Usage) -> Iterator[Step]:
    declined = _declined(given, steps)
    for index, step in enumerate(steps):
        if kind := "attempt" if index in declined else _BESIDE.get(step.type or ""):
            usage = _counted(step, whole.provider)
            usage.service_tier, usage.region = whole.service_tier, whole.region
            usage.speed = None if step.model else whole.speed
            usage.maybe_free = (kind == "attempt" and not usage.output_tokens) or None
            yield Step(f"{kind}:{index}", step.model, usage)


def _declined(given: _Usage, steps: Sequence[_Iteration]) -> set[int]:
    """Find the attempts before a fallback: the top counts cover only the last iterations."""
    if not any(step.type == "fallback_message" for step in steps):
        return set()
    left = (given.input_tokens or 0) + (given.output_tokens or 0)
    declined, answered = set(), False
    for index, step in reversed(list(enumerate(steps))):
        if step.type in _SAMPLING and left <= 0 and answered:
            declined.add(index)
        elif step.type in _SAMPLING:
            answered = True
            left -= (step.input_tokens or 0) + (step.output_tokens or 0)
    return declined
