"""The spans that Anthropic's own SDK writes."""

from shp_trace.core.usage import Step, Usage
from shp_trace.readers.traces.facts import Dialect, Facts
from shp_trace.readers.traces.span import Span
from shp_trace.readers.traces.usage import count

_SHORT = "anthropic.usage.cache_creation.ephemeral_5m_input_tokens"
_COMPACTION = (
    "anthropic.usage.compaction.input_tokens",
    "anthropic.usage.compaction.output_tokens",
)


def _refine(span: Span, facts: Facts) -> None:
    given = span.attributes
    # It copies the reply's split by life, which a reply with one-hour writes always has.
    is_its_own = (
        span.scope.startswith("com.anthropic.sdk") or "anthropic.message.stop_reason" in given
    )
    if (is_its_own or _SHORT in given) and "cache_write_tokens" in facts:
        facts.setdefault("cache_write_1h_tokens", 0)
    if _COMPACTION[0] in given:
        sent, got = (count(given.get(key, 0), key) for key in _COMPACTION)
        facts["steps"] = [
            Step("compaction", None, Usage(sent, got, provider=facts.get("provider")))
        ]
        facts["doubts"] = ["compaction"]


DIALECT = Dialect(
    names={
        "cache_write_1h_tokens": "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        "web_searches": "anthropic.usage.server_tool_use.web_search_requests",
        "service_tier": "anthropic.response.service_tier anthropic.usage.service_tier",
        "speed": "anthropic.usage.speed",
        "region": "anthropic.usage.inference_geo",
        "request_id": "anthropic.request.id",
    },
    repeats=" ".join([_SHORT, *_COMPACTION, "anthropic.usage.server_tool_use.web_fetch_requests"]),
    refine=_refine,
    marks=f"{_SHORT} {_COMPACTION[0]} anthropic.message.stop_reason",
    scopes=("com.anthropic.sdk",),
)
