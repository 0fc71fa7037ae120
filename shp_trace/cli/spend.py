"""`spend`."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click

from shp_trace.analysis import spend as spending
from shp_trace.analysis.focus import COLUMNS, focus_rows
from shp_trace.cli.asking import asked, format_option, input_options, warn
from shp_trace.core.errors import InputError
from shp_trace.core.files import refuse_overwriting, replacing
from shp_trace.engine.scope import Scope
from shp_trace.output.rows import write_csv
from shp_trace.output.screen import Screen
from shp_trace.output.spend import spend_lines

_BY_ENDING = {".parquet": "parquet", ".csv": "csv", ".json": "json", ".md": "markdown"}


@click.command()
@click.option(
    "--by",
    metavar="KEY",
    multiple=True,
    default=["agent"],
    help=f"One or more of {', '.join(spending.KEYS)}.  [default: agent]",
)
@click.option("--compare", is_flag=True, help="Set against the period before --since.")
@input_options
@format_option("parquet", "focus")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write here.")
def spend(by: list[str], compare: bool, format: str, output: Path | None, **options: Any) -> None:
    """Who spent what, by any keys.

    The rows add up to the total. `--format focus` lists the charges themselves, as FOCUS 1.2 CSV.

    \b
    Example:  shp-trace spend runs/ --by label:team,model --since 2026-11 --until 2026-12 --compare
    """
    keys = spending.parse_keys(by)
    given = click.get_current_context().get_parameter_source("format")
    if output and given is click.core.ParameterSource.DEFAULT:
        format = _BY_ENDING.get(output.suffix.lower(), format)
    if format == "parquet" and not output:
        raise InputError("Parquet needs a file: add -o FILE.parquet.")
    refuse_overwriting(output, options["inputs"])
    with asked(options, data=False, tools=False, only=["all_charges", "doubted"]) as ask:
        table = spending.spend(ask.model, keys, compare=compare)
        totals = spending.totals(table)
        beside = ask.left_out(totals) + (_periods(ask.model.scope) if compare else [])
        if format == "parquet" and output:
            import pyarrow.parquet as pq

            with replacing(output) as file:
                pq.write_table(table, file)
        elif format == "focus":
            with _text_to(output) as out:
                write_csv(COLUMNS, focus_rows(ask.model), out)
        else:
            with _text_to(output) as out:
                if output:
                    ask.screen = Screen(most_rows=None)
                lines = partial(spend_lines, keys, totals=totals, screen=ask.screen)
                ask.answer(table, format, lines=lines, beside=beside, out=out)
            return
        ask.warn_of_problems()
        warn(beside)


def _periods(scope: Scope) -> list[str]:
    before = spending.previous_period(scope)
    since, until = (before.local(ns or 0) for ns in (before.since_ns, before.until_ns))
    return [f"The previous period is from {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M %Z}."]


@contextmanager
def _text_to(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="", write_through=True)
        yield text
        text.detach()
