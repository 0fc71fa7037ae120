"""Gemini CLI's spans, and its log events, which alone count the cache and the thoughts."""

from shp_trace.readers.traces.facts import MODEL, Dialect, Facts
from shp_trace.readers.traces.span import Span
from shp_trace.readers.traces.usage import count

SCOPE = "gemini-cli"
EVENT_PREFIX = "gemini_cli."
"""Begins the name of a log event, and of the span that stands for it."""

_COUNTS = {
    "input_tokens": ("input_token_count", "tool_token_count"),
    "output_tokens": ("output_token_count", "thoughts_token_count"),
    "cache_read_tokens": ("cached_content_token_count",),
    "reasoning_tokens": ("thoughts_token_count",),
}
_ADVICE = (
    "Gemini CLI's spans leave out cache reads, which cost less, and thoughts, which cost more. "
    "Export its log events too, or add its chats."
)


def _refine(span: Span, facts: Facts) -> None:
    given = span.attributes
    if span.name.startswith(EVENT_PREFIX):
        facts |= {"role": MODEL, "logged": True, "provider": "google"}
        facts["failed"] = span.name.endswith("api_error")
        for fact, keys in _COUNTS.items():
            facts[fact] = sum(count(given.get(key) or 0, key) for key in keys)
    elif "input_tokens" in facts:
        facts["doubts"] = ["no_cache", *(() if "reasoning_tokens" in facts else ["no_reasoning"])]


DIALECT = Dialect(
    refine=_refine,
    scopes=(SCOPE,),
    advice={"no_cache": _ADVICE, "no_reasoning": _ADVICE},
)
