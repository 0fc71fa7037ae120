"""`explain`."""

from typing import Any

import click

from shp_trace.analysis.explain import explain as explained
from shp_trace.cli.asking import asked, input_options, prompts_option, warn
from shp_trace.core.json import to_json
from shp_trace.output.explain import explain_lines


@click.command()
@input_options
@prompts_option
@click.option("--format", type=click.Choice(["table", "json"]), default="table", show_default=True)
def explain(format: str, **options: Any) -> None:
    """Where the money went, what drove it, and what to change.

    Each part names the query that lists all its rows: shp-trace query NAME INPUT...

    \b
    Example:  shp-trace explain ~/.claude/projects --since 2026-12
    """
    with asked(options) as ask:
        found, caveats = explained(ask.model), ask.left_out()
        ask.warn_of_problems()
    if format == "json":
        click.echo(to_json(found | {"caveats": caveats}, indent=2))
        warn(caveats)
    else:
        click.echo("\n".join(explain_lines(found, caveats, ask.screen)))
