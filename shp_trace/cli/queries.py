"""`query` and `sql`."""

from pathlib import Path
from typing import Any

import click
import pyarrow as pa

from shp_trace.analysis.api import question
from shp_trace.cli.asking import Asked, asked, content_option, format_option, input_options
from shp_trace.core.errors import InputError
from shp_trace.engine import catalog

_LIST = "\n".join(f"{name:18}{q.description}" for name, q in catalog.folder("questions").items())
_MONEY_TABLES = {"charges", "agents", "trees", "all_charges", "all_agents", "all_trees", "totals"}


@click.command(epilog=f"\b\n{_LIST}")
@click.argument("name")
@input_options
@format_option()
def query(name: str, format: str, **options: Any) -> None:
    """Run a shipped query by name.

    \b
    Example:  shp-trace query touched events.jsonl
    """
    text = question(name)
    with asked(options) as ask:
        _answer(ask, text, ask.model.table(text), format)


@click.command()
@click.argument("text")
@input_options
@content_option
@format_option()
def sql(text: str, format: str, **options: Any) -> None:
    """Run your own SQL over the tables. TEXT is the query, or the name of a .sql file.

    The tables are events, problems, spans, agents, charges, tool_calls, capabilities and trees.

    \b
    Example:  shp-trace sql "SELECT model, sum(usd) FROM charges GROUP BY ALL" events.jsonl
    """
    if text.lower().endswith(".sql") and Path(text).is_file():
        try:
            text = Path(text).read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{text}: not UTF-8 text. Save the query as UTF-8.") from None
    with asked(options, hashes=True, user_sql=True) as ask:
        _answer(ask, text, ask.model.engine.table(ask.model.prepare(text, ours=False)), format)


def _answer(ask: Asked, text: str, table: pa.Table, format: str) -> None:
    about_money = _MONEY_TABLES.intersection(catalog.words(text))
    ask.answer(_with_distinct_names(table), format, beside=ask.left_out() if about_money else [])


def _with_distinct_names(table: pa.Table) -> pa.Table:
    names: list[str] = []
    for name in table.column_names:
        while name in names:
            name += "_"
        names.append(name)
    return table.rename_columns(names)
