"""Reads the `usageMetadata` of Gemini's generateContent, on its own API or on Vertex."""

import re

from msgspec import Struct

from shp_trace.core.usage.counts import Usage, reconciled, stated
from shp_trace.core.usage.reading import Count, Json, Reading, fields_of, listed, parsed, unknown_in


class _Share(Struct, rename="camel", gc=False):
    modality: str | None = None
    token_count: Count = None


class _Usage(Struct, rename="camel", gc=False):
    prompt_token_count: Count = None
    tool_use_prompt_token_count: Count = None
    cached_content_token_count: Count = None
    candidates_token_count: Count = None
    thoughts_token_count: Count = None
    total_token_count: Count = None
    prompt_tokens_details: list[_Share] | None = None
    tool_use_prompt_tokens_details: list[_Share] | None = None
    cache_tokens_details: list[_Share] | None = None
    candidates_tokens_details: list[_Share] | None = None
    service_tier: str | None = None
    traffic_type: str | None = None


class _Grounding(Struct, rename="camel", gc=False):
    web_search_queries: list[str] | None = None


class _Candidate(Struct, rename="camel", gc=False):
    grounding_metadata: _Grounding | None = None


class _Reply(Struct, rename="camel", gc=False):
    model_version: str | None = None
    candidates: list[_Candidate] | None = None


_KNOWN = {"": fields_of(_Usage)}
_BILLED_PER_PROMPT = re.compile(r"gemini-[12]\.")  # Later models bill each search query.


def gemini_usage(raw: Json, provider: str | None = None, reply: Json | None = None) -> Reading:
    """Read a `usageMetadata`, or raise `BadUsage`. The `reply` has the searches."""
    given = parsed(raw, _Usage)
    if given.prompt_token_count is None:
        return Reading(Usage(provider=provider), (), unknown_in(raw, _KNOWN))
    sent = [*(given.prompt_tokens_details or ()), *(given.tool_use_prompt_tokens_details or ())]
    cached, got = given.cache_tokens_details, given.candidates_tokens_details
    traffic = given.traffic_type and given.traffic_type.removeprefix("ON_DEMAND_")
    usage = Usage(
        input_tokens=given.prompt_token_count + (given.tool_use_prompt_token_count or 0),
        # A count of zero is left out of the JSON.
        output_tokens=(given.candidates_token_count or 0) + (given.thoughts_token_count or 0),
        cache_read_tokens=given.cached_content_token_count or 0,
        provider=provider,
        reasoning_tokens=given.thoughts_token_count or None,
        input_audio_tokens=_share(sent, "AUDIO"),
        cache_audio_read_tokens=_share(cached, "AUDIO"),
        output_audio_tokens=_share(got, "AUDIO"),
        input_image_tokens=_share(sent, "IMAGE"),
        cache_image_read_tokens=_share(cached, "IMAGE"),
        output_image_tokens=_share(got, "IMAGE"),
        web_searches=_searches(parsed(reply, _Reply)) if reply else None,
        also_billed=listed(["video output"] if _share(got, "VIDEO") else []),
        service_tier=stated(given.service_tier) or stated(traffic),
    )
    return Reading(reconciled(usage, given.total_token_count), (), unknown_in(raw, _KNOWN))


def _share(shares: list[_Share] | None, modality: str) -> int | None:
    return sum(each.token_count or 0 for each in shares or () if each.modality == modality) or None


def _searches(reply: _Reply) -> int | None:
    groundings = filter(None, (each.grounding_metadata for each in reply.candidates or ()))
    queries = {query for each in groundings for query in each.web_search_queries or () if query}
    if queries and _BILLED_PER_PROMPT.search(reply.model_version or ""):
        return 1
    return len(queries) or None
