"""Reads the `usage` of OpenAI's chat completions and Responses, and of the APIs that copy them."""

from typing import Annotated

from msgspec import Meta, Struct

from shp_trace.core.usage.counts import Usage, reconciled, stated
from shp_trace.core.usage.reading import Count, Json, Reading, fields_of, listed, parsed, unknown_in

_Usd = Annotated[float, Meta(ge=0, lt=10**8)]
_TICKS_PER_USD = 10**10


class _Media(Struct, gc=False):
    audio_tokens: Count = None
    image_tokens: Count = None


class _Lives(Struct, gc=False):
    ttl_12h_tokens: Count = None


class _Input(_Media, gc=False):
    cached_tokens: Count = None
    cache_write_tokens: Count = None
    cache_creation_tokens: Count = None
    cached_tokens_details: _Media | None = None
    cache_write_tokens_details: _Lives | None = None


class _Output(_Media, gc=False):
    reasoning_tokens: Count = None


class _Cost(Struct, gc=False):
    total_cost: _Usd | None = None
    upstream_inference_cost: _Usd | None = None


class _Usage(Struct, gc=False):
    prompt_tokens: Count = None
    input_tokens: Count = None
    completion_tokens: Count = None
    output_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: _Input | None = None
    input_tokens_details: _Input | None = None
    input_token_details: _Input | None = None
    completion_tokens_details: _Output | None = None
    output_tokens_details: _Output | None = None
    output_token_details: _Output | None = None
    # The rest are other hosts' additions.
    cached_tokens: Count = None
    prompt_cache_hit_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    reasoning_tokens: Count = None
    num_search_queries: Count = None
    cost: _Usd | _Cost | None = None
    cost_details: _Cost | None = None
    is_byok: bool | None = None
    cost_in_usd_ticks: Annotated[int, Meta(ge=0, lt=10**18)] | None = None


class _Typed(Struct, gc=False):
    type: str | None = None


class _Item(Struct, gc=False):
    type: str | None = None
    status: str | None = None
    action: _Typed | str | None = None
    environment: _Typed | str | None = None


class _Reply(Struct, gc=False):
    service_tier: str | None = None
    output: list[_Item] | None = None


_INPUTS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
_OUTPUTS = ("completion_tokens_details", "output_tokens_details", "output_token_details")
_REPEATS = "prompt_cache_miss_tokens queue_time prompt_time completion_time total_time"
_PREDICTIONS = "accepted_prediction_tokens rejected_prediction_tokens"
_KNOWN = {
    "": fields_of(_Usage, _REPEATS),
    **dict.fromkeys(_INPUTS, fields_of(_Input, "text_tokens")),
    **dict.fromkeys(_OUTPUTS, fields_of(_Output, f"text_tokens {_PREDICTIONS}")),
}
# Tools that the provider runs and bills by something that a reply does not state.
_UNCOUNTED = ("code_interpreter_call", "image_generation_call")


def openai_usage(raw: Json, provider: str | None = None, reply: Json | None = None) -> Reading:
    """Read a `usage`, or raise `BadUsage`. The `reply` has the tier and the billed tool calls."""
    given = parsed(raw, _Usage)
    sent = given.prompt_tokens_details or given.input_tokens_details or given.input_token_details
    got = given.completion_tokens_details or given.output_tokens_details
    sent, got = sent or _Input(), got or given.output_token_details or _Output()
    cached = sent.cached_tokens_details or _Media()
    reads = given.cached_tokens or given.prompt_cache_hit_tokens or given.cache_read_input_tokens
    writes = sent.cache_write_tokens or sent.cache_creation_tokens
    writes = writes or given.cache_creation_input_tokens or None
    usage = Usage(
        input_tokens=_either(given.prompt_tokens, given.input_tokens),
        output_tokens=_either(given.completion_tokens, given.output_tokens),
        cache_read_tokens=sent.cached_tokens or reads or 0,
        cache_write_tokens=writes,
        provider=provider,
        reasoning_tokens=got.reasoning_tokens or given.reasoning_tokens or None,
        input_audio_tokens=sent.audio_tokens or None,
        cache_audio_read_tokens=cached.audio_tokens or None,
        output_audio_tokens=got.audio_tokens or None,
        input_image_tokens=sent.image_tokens or None,
        cache_image_read_tokens=cached.image_tokens or None,
        output_image_tokens=got.image_tokens or None,
        web_searches=given.num_search_queries or None,
    )
    kept_long = sent.cache_write_tokens_details and sent.cache_write_tokens_details.ttl_12h_tokens
    _add_reply(usage, parsed(reply or {}, _Reply), ["12-hour cache writes"] if kept_long else [])
    usage = reconciled(usage, given.total_tokens)
    return Reading(usage, (), unknown_in(raw, _KNOWN), _cost_usd(given))


def _either(first: int | None, second: int | None) -> int | None:
    """Some relays write both names, with a zero under one."""
    return first if second is None else first or second


def _add_reply(usage: Usage, reply: _Reply, also_billed: list[str]) -> None:
    usage.service_tier = stated(reply.service_tier)
    for item in reply.output or ():
        if item.status == "failed":
            continue
        if item.type == "web_search_call":
            # Opening a page, or finding text in it, is not billed as a search.
            if not isinstance(item.action, _Typed) or item.action.type in (None, "search"):
                usage.web_searches = (usage.web_searches or 0) + 1
        elif item.type == "file_search_call":
            usage.file_searches = (usage.file_searches or 0) + 1
        elif item.type in _UNCOUNTED:
            also_billed.append(item.type)
        elif item.type == "shell_call" and item.environment not in (None, _Typed("local")):
            also_billed.append(item.type)  # It ran in the provider's container.
    usage.also_billed = listed(also_billed)


def _cost_usd(given: _Usage) -> float | None:
    if given.cost_in_usd_ticks is not None:
        return given.cost_in_usd_ticks / _TICKS_PER_USD
    if isinstance(given.cost, _Cost):
        return given.cost.total_cost
    if given.cost is not None and given.is_byok:
        # With the user's own key, OpenRouter's cost is its fee alone.
        upstream = (given.cost_details or _Cost()).upstream_inference_cost
        return None if upstream is None else round(given.cost + upstream, 12)
    return given.cost
