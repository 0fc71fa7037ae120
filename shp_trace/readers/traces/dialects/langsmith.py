"""LangSmith's SDK with LANGSMITH_OTEL_ENABLED. See `langsmith/_internal/otel/_otel_exporter.py`."""

from shp_trace.readers.traces.facts import MODEL, Dialect, Facts, object_in
from shp_trace.readers.traces.span import Span

USAGE = "langsmith.metadata.usage_metadata"
_DETAILS = {
    "input_token_details": {
        "cache_read": "cache_read_tokens",
        "cache_creation": "cache_write_tokens",
        "ephemeral_1h_input_tokens": "cache_write_1h_tokens",
        "audio": "input_audio_tokens",
    },
    "output_token_details": {"reasoning": "reasoning_tokens", "audio": "output_audio_tokens"},
}
_TIERS = ("priority", "flex")


def _refine(span: Span, facts: Facts) -> None:
    if facts.get("role") != MODEL:
        return
    given = span.attributes
    usage = object_in(given.get(USAGE))
    for side, names in _DETAILS.items():
        # The attribute has a dict as Python prints it.
        printed = str(given.get(f"gen_ai.usage.{side}")).replace("'", '"')
        details = object_in(usage.get(side)) or object_in(printed)
        for key, count in details.items():
            tier, _, rest = key.partition("_")
            if tier in _TIERS:
                facts["service_tier"], key = tier, rest
            if key in names:
                facts[names[key]] = count
        # Writes that are split by life are left out of `cache_creation`.
        lives = [n for key, n in details.items() if key.startswith("ephemeral_") and n]
        if lives:
            facts["cache_write_tokens"] = sum(lives)
    facts["reply"] = given.get("gen_ai.completion")
    if not usage:
        facts["doubts"] = ["no_cache"]


DIALECT = Dialect(
    names={"provider": "langsmith.metadata.ls_provider"},
    repeats="gen_ai.usage.input_token_details gen_ai.usage.output_token_details",
    refine=_refine,
    marks="langsmith.span.kind",
)
