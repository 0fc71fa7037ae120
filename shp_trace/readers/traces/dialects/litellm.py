"""LiteLLM's own callback."""

from shp_trace.readers.traces.facts import MODEL, Dialect, Facts
from shp_trace.readers.traces.span import Span


def _refine(span: Span, facts: Facts) -> None:
    facts.setdefault("role", MODEL)


DIALECT = Dialect(
    names={"cost_usd": "gen_ai.cost.total_cost litellm.cost.total"},
    refine=_refine,
    prefixes=("litellm_request",),
)
