"""`touched` and `policy`."""

from typing import Any

import click

from shp_trace.analysis import touched as touching
from shp_trace.analysis.policy.draft import draft
from shp_trace.cli.asking import asked, format_option, input_options, warn
from shp_trace.core.resources import ACCESSES
from shp_trace.output.touched import touched_lines


@click.command()
@input_options
@click.option(
    "--access",
    "accesses",
    multiple=True,
    type=click.Choice(ACCESSES, case_sensitive=False),
    help="This kind only. May be repeated.",
)
@format_option()
def touched(format: str, accesses: list[str], **options: Any) -> None:
    """What each agent read, wrote, ran and fetched.

    \b
    Example:  shp-trace touched ~/.claude/projects --access write
    """
    with asked(options) as ask:
        table, beside = touching.touched(ask.model, accesses), touching.left_out(ask.model)
        ask.answer(table, format, lines=lambda rows: touched_lines(rows, ask.screen), beside=beside)


@click.command()
@input_options
def policy(**options: Any) -> None:
    """The least policy under which these logs pass.

    Edit it, and give it to `audit --policy`. It is also a config for the dispatcher.

    \b
    Example:  shp-trace policy ~/.claude/projects > policy.toml
    """
    with asked(options) as ask:
        text, notes = draft(ask.model)
        notes += touching.left_out(ask.model)
        ask.warn_of_problems()
    click.echo(text, nl=False)
    warn(notes)
