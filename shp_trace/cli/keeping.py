"""`ingest` and `archive`."""

import os
from dataclasses import replace
from pathlib import Path

import click

from shp_trace.cli.asking import (
    content_option,
    inputs_argument,
    memory_option,
    prices_option,
    source_option,
    titles_for,
    titles_option,
    usual_inputs,
    warn,
)
from shp_trace.cli.pairs import pairs
from shp_trace.core.prices import Prices
from shp_trace.core.progress import Progress
from shp_trace.core.text import counted, printable
from shp_trace.core.workers import cores
from shp_trace.engine.reading import Reading
from shp_trace.store import ingest as storing

_label_option = click.option(
    "--label",
    "labels",
    metavar="NAME=VALUE",
    multiple=True,
    callback=pairs,
    help="For trees that have none. `project` and `principal` set those.",
)
_reread_option = click.option(
    "--reread", is_flag=True, help="Read the logs again, though they are unchanged."
)


@click.command()
@usual_inputs
@click.option(
    "--store", required=True, type=click.Path(dir_okay=False, path_type=Path), help="Made if new."
)
@source_option
@prices_option
@click.option("--reprice", is_flag=True, help="Price all that the store holds afresh.")
@_reread_option
@_label_option
@content_option
@titles_option
@memory_option
def ingest(
    inputs: list[str],
    store: Path,
    source: tuple[str, ...],
    prices: str | None,
    reprice: bool,
    reread: bool,
    labels: dict[str, str],
    include_content: bool,
    no_titles: bool,
    memory_limit: str | None,
) -> None:
    """Add to a lasting DuckDB store. Run it as often as you like: only what is new is read.

    With no INPUT, and no --reprice, it adds the logs of your coding agents.

    \b
    Example:  shp-trace ingest runs/ ~/.claude/projects --store audit.duckdb
    """
    with Progress() as progress:
        reading = _reading(include_content, no_titles, memory_limit, progress)
        reading = replace(reading, formats=source, env=None if reprice else os.environ)
        added = storing.ingest(
            inputs, store, Prices(prices), labels, reading, reprice=reprice, reread=reread
        )
    _tell(added, f"{store}{', which is now repriced' if reprice else ''}")


@click.command()
@inputs_argument
@click.option(
    "--to", required=True, metavar="DIR", help="A folder, or a URL such as s3://bucket/x."
)
@_reread_option
@_label_option
@content_option
@titles_option
@memory_option
def archive(
    inputs: list[str],
    to: str,
    reread: bool,
    labels: dict[str, str],
    include_content: bool,
    no_titles: bool,
    memory_limit: str | None,
) -> None:
    """Add to a Parquet archive, to which many machines may write at once.

    \b
    Example:  shp-trace archive runs/ --to /mnt/fleet/archive
    """
    from shp_trace.store.archive import Archive
    from shp_trace.store.archiving import write_archive

    with Progress() as progress:
        reading = _reading(include_content, no_titles, memory_limit, progress)
        added = write_archive(inputs, to, labels, reading, reread=reread)
    _tell(added, Archive.at(to).name)


def _reading(content: bool, no_titles: bool, limit: str | None, progress: Progress) -> Reading:
    titles = titles_for(no_titles)
    return Reading(True, True, content, limit, progress=progress, workers=cores(), titles=titles)


def _tell(added: storing.Added, where: str) -> None:
    warn(added.notes)
    same = f" {counted(added.files_unchanged, 'file')} held nothing new." * bool(
        added.files_unchanged
    )
    what = f"{counted(added.events, 'event')} from {counted(added.files_read, 'file')}"
    click.echo(printable(f"Added {what} to {where}.{same}"))
