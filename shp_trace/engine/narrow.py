"""Narrower copies of the widest tables, for the questions that only count and add up."""

from collections.abc import Container

from shp_trace.core.schema import COLUMNS, DESCRIPTIONS
from shp_trace.engine.duck import Engine
from shp_trace.engine.text import literal

# A run has these from its own events alone, so each is null if no event has it.
_COPIED = {"runs": "tree_id parent_run_id unknown_usd depth iterations".split()}
# These are left out, rather than null, so that a question which needs one fails.
_UNREAD = {
    "all_lineage": "parent_id parent_span_id run_id depth final_id".split(),
    "all_charges": """span_id agent_id response_id price_source line list_usd excess_usd
        reasoning_tokens input_audio_tokens cache_audio_read_tokens output_audio_tokens
        input_image_tokens cache_image_read_tokens output_image_tokens web_searches file_searches
        also_billed service_tier region""".split(),
}
NARROWED = frozenset((*_COPIED, *_UNREAD))


def keep_narrow(engine: Engine, name: str, sql: str, absent: Container[str]) -> None:
    """DuckDB works out and stores a column of nulls as it does any other, unless it is a view's."""
    nulls = [*DESCRIPTIONS, *(column for column in _COPIED.get(name, ()) if column in absent)]
    kept = f"COLUMNS(lambda c: c NOT IN {literal(nulls + _UNREAD.get(name, []))})"
    engine.keep(f"narrow_{name}", f"SELECT {kept} FROM ({sql})")
    added = ", ".join(f"NULL::{COLUMNS[column].type} AS {column}" for column in nulls)
    engine.view(name, f"SELECT *, {added} FROM narrow_{name}")
