"""What one model call used, for readers and the dispatcher alike."""

from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from shp_trace.core.schema import WIRE_NAMES

# The words with which providers say "nothing special" of a tier, a speed or a region.
_PLAIN = {
    *("", "standard", "default", "auto", "normal", "on_demand", "global", "not_available"),
    *("standard_only", "unspecified", "service_tier_unspecified", "traffic_type_unspecified"),
}


class Usage(Struct, omit_defaults=True, rename=WIRE_NAMES, gc=False):
    """Each field is the column of that name. None means that the source does not say.

    `input_tokens` and `output_tokens` are whole: every other count of tokens is a part of one of
    them. `cache_write_tokens` includes the one-hour ones, and the audio and image input includes
    what was read from the cache. Cache writes with `cache_write_1h_tokens` None are of unstated
    life, so their price is a lower bound. `msgspec.to_builtins` gives a `usage` record's fields.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    provider: str | None = None
    reasoning_tokens: int | None = None
    input_audio_tokens: int | None = None
    cache_audio_read_tokens: int | None = None
    output_audio_tokens: int | None = None
    input_image_tokens: int | None = None
    cache_image_read_tokens: int | None = None
    output_image_tokens: int | None = None
    web_searches: int | None = None
    file_searches: int | None = None
    also_billed: str | None = None
    service_tier: str | None = None
    speed: str | None = None
    region: str | None = None
    maybe_free: bool | None = None


@lru_cache(256)
def stated(word: str | None) -> str | None:
    """Give a service tier, speed or region as we keep it: in lower case, and None if plain."""
    return None if word is None or (word := word.lower()) in _PLAIN else word


def reconciled(usage: Usage, total_tokens: int | None = None) -> Usage:
    """Make the input and output whole, where arithmetic shows that a source left a part out.

    A part that is larger than its whole stands beside it, and so does one that is just what the
    stated total has over input and output. Whatever else the total has over them is thinking.
    """
    if usage.input_tokens is None:
        return usage
    sent, got = usage.input_tokens, usage.output_tokens or 0
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    thought = usage.reasoning_tokens or 0
    over = (total_tokens or 0) - sent - got
    if cached > sent or (over != thought and over in (cached, cached + thought)):
        sent += cached
    if thought > got:
        got += thought
    if total_tokens and total_tokens > sent + got:
        thought = max(thought, total_tokens - sent - got)
        got = total_tokens - sent
    if (sent, got) == (usage.input_tokens, usage.output_tokens or 0):
        return usage
    if usage.output_tokens is None and (total_tokens or not got):
        # With no output stated, the rest of the total is the output, thought or not.
        return replace(usage, input_tokens=sent, output_tokens=got or None)
    return replace(usage, input_tokens=sent, output_tokens=got, reasoning_tokens=thought or None)
