"""Pydantic AI."""

from shp_trace.readers.traces.facts import AGENT, TOOL, Dialect, Facts
from shp_trace.readers.traces.span import Span

_SUM = "gen_ai.aggregated_usage."
_DETAIL = "gen_ai.usage.details."
_OLDER_NAMES = {"agent run": AGENT, "running tool": TOOL}


def _refine(span: Span, facts: Facts) -> None:
    given = span.attributes
    if span.name in _OLDER_NAMES:
        facts.setdefault("role", _OLDER_NAMES[span.name])
    if f"{_SUM}input_tokens" in given:
        facts["stated"] = given[f"{_SUM}input_tokens"], given.get(f"{_SUM}output_tokens", 0)


DIALECT = Dialect(
    names={
        "cache_read_tokens": f"""{_DETAIL}cache_read_tokens {_DETAIL}cached_content_tokens
            {_DETAIL}cache_read_input_tokens {_DETAIL}cached_tokens""",
        "cache_write_tokens": f"{_DETAIL}cache_write_tokens {_DETAIL}cache_creation_input_tokens",
        "reasoning_tokens": f"{_DETAIL}reasoning_tokens {_DETAIL}thoughts_tokens",
        "input_audio_tokens": f"{_DETAIL}input_audio_tokens",
        "cache_audio_read_tokens": f"{_DETAIL}cache_audio_read_tokens",
        "output_audio_tokens": f"{_DETAIL}output_audio_tokens",
        "web_searches": f"{_DETAIL}web_searches {_DETAIL}web_search_requests",
        "model": "model_name",
        "cost_usd": "operation.cost",
        "agent": "agent_name",
        "answer": "final_result",
        "arguments": "tool_arguments",
        "result": "tool_response",
    },
    repeats=f"{_DETAIL}*_tokens {_DETAIL}web_fetch_requests",
    refine=_refine,
    marks=f"{_SUM}input_tokens",
    prefixes=tuple(_OLDER_NAMES),
)
