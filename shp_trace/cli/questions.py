"""`summary`, `tree`, `refusals` and `attenuation`."""

from collections.abc import Iterable, Iterator
from typing import Any

import click

from shp_trace.analysis.api import question
from shp_trace.cli.asking import asked, format_option, input_options, warn
from shp_trace.core.json import to_json
from shp_trace.core.text import printable
from shp_trace.output.rows import Row
from shp_trace.output.summary import summary_lines
from shp_trace.output.table import cell, table_lines
from shp_trace.output.tree import tree_lines


@click.command()
@input_options
@format_option()
def summary(format: str, **options: Any) -> None:
    """Totals, outcomes, and what the totals leave out.

    INPUT is any mix of files, folders and -, or one store, or one archive.

    \b
    Example:  shp-trace summary runs/ --since 2026-11 --until 2026-12
    """
    with asked(options, data=False, only=["summary"]) as ask:
        table = ask.model.table(question("summary"))
        row = table.to_pylist()[0]
        beside = ask.left_out(row)
        if format == "json":
            ask.warn_of_problems()
            click.echo(to_json(row, indent=2))
            warn(beside)
        else:
            ask.answer(table, format, lines=lambda _: summary_lines(row), beside=beside)


@click.command()
@input_options
@format_option()
def tree(format: str, **options: Any) -> None:
    """Each tree of agents, with own and subtree cost.

    With a time range, it shows the whole of each tree that was at work in it.

    \b
    Example:  shp-trace tree ~/.claude/projects --since 2026-12-01
    """
    with asked(options, data=False) as ask:
        table = ask.model.table(question("tree"))
        lines = tree_lines if table.num_rows else lambda _: ["No agent was at work."]
        ask.answer(table, format, lines=lines, beside=ask.left_out())


@click.command()
@input_options
@format_option()
def refusals(format: str, **options: Any) -> None:
    """Refused dispatches and denied tool calls.

    \b
    Example:  shp-trace refusals events.jsonl
    """
    with asked(options) as ask:
        ask.answer(ask.model.table(question("refusals")), format, lines=_refusal_lines)


@click.command()
@input_options
@format_option()
def attenuation(format: str, **options: Any) -> None:
    """The grants each child lost and the guards it gained.

    \b
    Example:  shp-trace attenuation events.jsonl
    """
    with asked(options) as ask:
        table = ask.model.table(question("attenuation"))
        silent = table["recorded"].to_pylist().count(False)
        note = f"Not recorded for {silent:,} of {table.num_rows:,} children: their logs do not say."
        ask.answer(table, format, lines=_attenuation_lines, beside=[note] if silent else [])


def _refusal_lines(rows: Iterable[Row]) -> Iterable[str]:
    shown = [row | {"where": f"{row['file']}:{row['line']}"} for row in rows]
    columns = ("time", "kind", "code", "agent", "tool", "where", "reason")
    return table_lines(columns, shown) if shown else ["No refusal is on record."]


def _attenuation_lines(rows: Iterable[Row]) -> Iterator[str]:
    row = None
    for row in rows:
        under = f" under {row['parent']}" if row["parent"] else ""
        head = printable(f"{row['agent'] or '(child)'}{under} ({row['file']}:{row['line']})")
        if not row["recorded"]:
            yield f"{head}: not recorded"
            continue
        yield head
        yield f"  lost    {cell('', row['grants_lost'] or 'nothing')}"
        yield f"  holds   {cell('', row['grants_held'] or 'nothing')}"
        yield f"  gained  {cell('', row['guards_gained'] or 'no guard')}"
    if row is None:
        yield "No child started."
