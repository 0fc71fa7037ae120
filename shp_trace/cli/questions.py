"""`summary`, `tree`, `refusals` and `attenuation`."""

from typing import Any

import click

from shp_trace.analysis.api import question
from shp_trace.cli.asking import asked, format_option, input_options, prompts_option, warn
from shp_trace.core.json import to_json
from shp_trace.output.grants import attenuation_lines, refusal_lines
from shp_trace.output.summary import summary_lines
from shp_trace.output.tree import tree_lines


@click.command()
@input_options
@format_option()
def summary(format: str, **options: Any) -> None:
    """Totals, outcomes, and what the totals leave out.

    INPUT is any mix of files, folders and -, or one store, or one archive. With none, this
    and every other question reads the logs of Claude Code, Codex, OpenCode and Gemini CLI.

    \b
    Example:  shp-trace summary runs/ --since 2026-11 --until 2026-12
    """
    with asked(options, data=False, descriptions=False, only=["summary", "doubted"]) as ask:
        table = ask.model.table(question("summary"))
        row = table.to_pylist()[0]
        beside = ask.left_out(row)
        if format == "json":
            ask.warn_of_problems()
            click.echo(to_json(row, indent=2))
            warn(beside)
        else:
            ask.answer(table, format, lines=lambda _: summary_lines(row, ask.screen), beside=beside)


@click.command()
@input_options
@prompts_option
@format_option()
def tree(format: str, **options: Any) -> None:
    """Each tree of agents, with own and subtree cost.

    With a time range, it shows the whole of each tree that was at work in it.

    \b
    Example:  shp-trace tree ~/.claude/projects --since 2026-12-01
    """
    with asked(options, data=False) as ask:
        table = ask.model.table(question("tree"))
        ask.answer(table, format, lines=lambda r: tree_lines(r, ask.screen), beside=ask.left_out())


@click.command()
@input_options
@format_option()
def refusals(format: str, **options: Any) -> None:
    """Refused dispatches and model calls, and denied tool calls.

    \b
    Example:  shp-trace refusals events.jsonl
    """
    with asked(options) as ask:
        table = ask.model.table(question("refusals"))
        ask.answer(table, format, lines=lambda rows: refusal_lines(rows, ask.screen))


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
        beside = [note] if silent else []
        ask.answer(table, format, lines=lambda r: attenuation_lines(r, ask.screen), beside=beside)
