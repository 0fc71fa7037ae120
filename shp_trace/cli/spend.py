"""`spend`."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click
import pyarrow as pa

from shp_trace.analysis.focus import COLUMNS, focus_rows
from shp_trace.analysis.owners import Owners
from shp_trace.analysis.spend import KEYS, UNDESCRIBED, Spending, parse_keys
from shp_trace.cli.asking import FORMATS, asked, format_option, input_options, owners_option, warn
from shp_trace.cli.pairs import pairs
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
    help=f"One or more of {', '.join(KEYS)}.  [default: agent, or with --owners owner]",
)
@click.option("--compare", is_flag=True, help="Set against the period before --since.")
@click.option(
    "--as-model",
    metavar="OLD=NEW",
    multiple=True,
    callback=pairs,
    help="Estimate the same tokens at another model's prices. OLD may hold *.",
)
@owners_option
@input_options
@format_option("parquet", "focus")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write here.")
def spend(
    by: list[str],
    compare: bool,
    as_model: dict[str, str],
    owners: Owners | None,
    format: str,
    output: Path | None,
    **options: Any,
) -> None:
    """Who spent what, by any keys.

    The rows add up to the total. `--format focus` lists the charges themselves, as FOCUS 1.2 CSV.

    \b
    Example:  shp-trace spend runs/ --by label:team,model --since 2026-11 --until 2026-12 --compare
    """
    keys = parse_keys(by or ["owner" if owners else "agent"])
    format = _format(format, output)
    if format == "focus" and as_model:
        raise InputError("FOCUS lists what was charged, so it cannot hold --as-model's estimate.")
    refuse_overwriting(output, [*options["inputs"], *([owners.name] if owners else [])])
    described = format == "focus" or not UNDESCRIBED.issuperset(keys)
    only = ["all_charges", "doubted"]
    with asked(options, data=False, tools=False, descriptions=described, only=only) as ask:
        spending = Spending(ask.model, compare=compare, owners=owners, as_model=as_model)
        table = spending.by(keys)
        total = spending.total(table)
        beside = spending.notes + ask.left_out(total) + _period(spending.before)
        if format in FORMATS:
            with _text_to(output) as out:
                ask.screen = Screen(most_rows=None) if output else ask.screen
                lines = partial(spend_lines, keys, totals=total, screen=ask.screen)
                ask.answer(table, format, lines=lines, beside=beside, out=out)
            return
        if format == "parquet" and output:
            _write_parquet(table, output)
        else:
            with _text_to(output) as out:
                write_csv(COLUMNS, focus_rows(ask.model, owners), out)
        ask.warn_of_problems()
        warn(beside)


def _format(format: str, output: Path | None) -> str:
    given = click.get_current_context().get_parameter_source("format")
    if output and given is click.core.ParameterSource.DEFAULT:
        return _BY_ENDING.get(output.suffix.lower(), format)
    if format == "parquet" and not output:
        raise InputError("Parquet needs a file: add -o FILE.parquet.")
    return format


def _period(before: Scope | None) -> list[str]:
    if before is None:
        return []
    since, until = (before.local(ns or 0) for ns in (before.since_ns, before.until_ns))
    return [f"The previous period is from {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M %Z}."]


def _write_parquet(table: pa.Table, path: Path) -> None:
    import pyarrow.parquet as pq

    with replacing(path) as file:
        pq.write_table(table, file)


@contextmanager
def _text_to(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="", write_through=True)
        yield text
        text.detach()
