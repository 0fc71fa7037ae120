"""`report`."""

import shlex
from pathlib import Path
from typing import Any

import click

from shp_trace.cli.asking import asked, input_options, owners_option, prompts_option
from shp_trace.cli.audit import policy_option, read_policy
from shp_trace.core.files import refuse_overwriting, replacing
from shp_trace.core.text import printable
from shp_trace.report.page import render


@click.command()
@input_options
@prompts_option
@owners_option
@policy_option
@click.option(
    "-o",
    "--output",
    default="report.html",
    show_default=True,
    type=click.Path(dir_okay=False, path_type=Path),
)
def report(output: Path, **options: Any) -> None:
    """The whole picture, in one HTML file that opens offline.

    \b
    Example:  shp-trace report runs/ --since 2026-11 --until 2026-12 -o november.html
    """
    refuse_overwriting(output, [*options["inputs"], *filter(None, [options["policy"]])])
    policy = read_policy(options["policy"])
    with asked(options, hashes=True) as ask:
        page = render(ask.model, ask.notes, _command(options), options["owners"], policy)
        ask.warn_of_problems()
    with replacing(output) as file:
        file.write(page.encode(errors="replace"))
    click.echo(printable(f"The report is at {output}"))


def _command(options: dict[str, Any]) -> str:
    # A URL may hold a credential.
    inputs = ["ARCHIVE-URL" if "://" in name else name for name in options["inputs"]]
    given = {name: options[name] for name in ("prices", "policy", "since", "until", "tz", "trace")}
    given["owners"] = options["owners"] and options["owners"].name
    flags = [word for name, value in given.items() if value for word in (f"--{name}", value)]
    flags += [word for name in options["source"] for word in ("--source", name)]
    flags += ["--no-titles"] * options["no_titles"] + ["--include-content"] * options[
        "prompt_titles"
    ]
    return shlex.join(
        ["shp-trace", "report", *inputs[:20], *(["..."] if inputs[20:] else []), *flags]
    )
