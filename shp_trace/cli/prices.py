"""`prices`."""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime, time
from decimal import Decimal
from itertools import groupby
from operator import itemgetter
from time import time_ns
from typing import Any

import click

from shp_trace.core.errors import InputError
from shp_trace.core.money import digits
from shp_trace.core.prices import Context, Mix, Prices, listing
from shp_trace.core.prices.rates import (
    EARLIEST,
    ENDLESS,
    RATE_PARTS,
    SECONDS_PER_DAY,
    Band,
)
from shp_trace.core.text import printable
from shp_trace.core.usage import stated
from shp_trace.output.rows import Row, write_csv, write_json, write_markdown
from shp_trace.output.screen import Screen
from shp_trace.output.table import table_lines

_CACHE = Mix.CACHE_READ | Mix.CACHE_WRITE | Mix.CACHE_WRITE_1H
_MAIN_PARTS = ["input", "output", "cache_read", "cache_write"]
_LIMITS = ["from", "until", "hours_utc", "input_tokens"]
_COLUMNS = ["model", "provider", *_LIMITS, *RATE_PARTS, "discount", "source", "certainty", "advice"]
_UNITS = "USD per million tokens, and per thousand searches, before any discount."


@click.command()
@click.argument("model", required=False)
@click.option("--prices", "file", metavar="FILE", help="Rates in TOML, tried before the list's.")
@click.option("--provider", default="", metavar="NAME", help="The host, such as aws or vertex.")
@click.option("--service-tier", metavar="TIER", help="Such as priority, flex or batch.")
@click.option("--speed", metavar="SPEED", help="Such as fast.")
@click.option("--region", metavar="REGION", help="Such as us.")
@click.option("--update", is_flag=True, help="First fetch genai-prices' newest list.")
@click.option(
    "--url", envvar="SHP_TRACE_PRICES_URL", show_envvar=True, metavar="URL", help="A mirror of it."
)
@click.option(
    "--format",
    type=click.Choice(["table", "json", "csv", "markdown"]),
    default="table",
    show_default=True,
)
@click.option("--all", "all_rows", is_flag=True, help="Do not shorten a long table.")
def prices(model: str | None, file: str | None, provider: str, format: str, **options: Any) -> None:
    """Show the rates that would be used, and from where.

    With a MODEL, every rate that it has had. Without, today's rates of every model.

    \b
    Example:  shp-trace prices claude-sonnet-4-5
              shp-trace prices --update
    """
    if options["update"]:
        fetched = listing.update(options["url"])
        click.echo(printable(f"Fetched {fetched.source} into {fetched.path}."), err=True)
        if not model:
            return
    known = Prices(file)
    words = (stated(options[name]) or "" for name in Context._fields[2:])
    context = Context(model or "", provider, *words)
    rows = _of_model(known, context) if model else list(_of_all(known, context))
    if not rows:
        hosts = ", ".join(host.id for host in known.hosts())
        raise InputError(f"No model has a rate at that host and speed. The hosts are {hosts}.")
    if format == "table":
        screen = Screen.of(sys.stdout, all_rows=options["all_rows"])
        lines = _model_lines(rows, screen) if model else _list_lines(rows, screen)
        sys.stdout.writelines(f"{line}\n" for line in lines)
    elif format == "json":
        write_json(rows, sys.stdout)
    else:
        (write_csv if format == "csv" else write_markdown)(_COLUMNS, rows, sys.stdout)


def _of_model(known: Prices, context: Context) -> list[Row]:
    bands = known.bands(context)
    if not bands:
        raise InputError(
            f"{known.why_unpriced(context.model, context.provider, context.speed)}. "
            "Try `shp-trace prices --update`, or give its rates with --prices FILE."
        )
    entry = known.entry(context.model, context.provider)
    rows = [_row(known, context, band) for band in bands]
    for row in rows:
        if entry and row["source"] == entry.source:
            row["source"] += f", as {entry.info.id} at {entry.host}"
    return rows


def _of_all(known: Prices, asked: Context) -> Iterator[Row]:
    names = [(name, asked.provider) for name in known.file.models]
    names += [(m.id, host.id) for host in known.hosts(asked.provider) for m in host.models]
    now = time_ns()
    for model, provider in names:
        context = asked._replace(model=model, provider=asked.provider or provider)
        for band in known.bands(context):
            if band.holds(now, 0):
                yield _row(known, context, band)


def _row(known: Prices, context: Context, band: Band) -> Row:
    """A rate that nothing gives is null, though a call would be charged at a stand-in."""
    given = rate = band.rate
    if given.source == "price file":
        rate = known.fitted([band], context, _CACHE)[0].rate
    hours = (band.from_second, band.until_second)
    tokens = (band.from_tokens, band.until_tokens)
    return {
        "model": context.model,
        "provider": context.provider or None,
        "from": _day(band.from_ns),
        "until": _day(band.until_ns),
        "hours_utc": None if hours == (0, SECONDS_PER_DAY) else "-".join(map(_hour, hours)),
        "input_tokens": None if tokens == (0, ENDLESS) else _size(*tokens),
        **{part: None if part in rate.missing else getattr(rate, part) for part in RATE_PARTS},
        "discount": rate.discount,
        "source": known.name if given.source == "price file" else given.source,
        "certainty": rate.certainty or "exact",
        "advice": rate.advice,
    }


def _day(ns: int) -> str | None:
    if ns in (EARLIEST, ENDLESS):
        return None
    moment = datetime.fromtimestamp(ns // 10**9, UTC)
    return moment.date().isoformat() if moment.time() == time() else moment.isoformat()


def _hour(second: int) -> str:
    return f"{second // 3600:02}:{second // 60 % 60:02}"


def _size(least: int, until: int) -> str:
    return f"over {least - 1:,}" if until == ENDLESS else f"{least:,} to {until - 1:,}"


def _model_lines(rows: list[Row], screen: Screen) -> Iterator[str]:
    """Media have a column only where their rate is not that of text."""

    def says_more(row: Row, name: str) -> bool:
        as_text = name.replace("_audio", "").replace("_image", "")
        return bool(row[name]) and (as_text == name or row[name] != row[as_text])

    shown = [
        name
        for name in (*_LIMITS, *RATE_PARTS, "discount")
        if name in _MAIN_PARTS[:2] or any(says_more(row, name) for row in rows)
    ]
    yield from table_lines(shown, map(_as_text, rows), screen)
    sources = " and ".join(dict.fromkeys(row["source"] for row in rows))
    advice = dict.fromkeys(row["advice"] for row in rows if row["advice"])
    for sentence in (f"{_UNITS} From {sources}.", *advice):
        yield from ["", *screen.wrapped(sentence)]


def _list_lines(rows: list[Row], screen: Screen) -> Iterator[str]:
    """Each host has a table of its own, since names are too long to share a row with it."""
    discounts = ["discount"] if any(row["discount"] for row in rows) else []
    shown = rows[: screen.most_rows]
    for (host, source), group in groupby(shown, itemgetter("provider", "source")):
        yield from screen.wrapped(f"At {host}, from {source}:" if host else f"From {source}:")
        yield from table_lines(["model", *_MAIN_PARTS, *discounts], map(_as_text, group), screen)
        yield ""
    yield from screen.shortened(len(rows) - len(shown))
    yield from screen.wrapped(
        f"{_UNITS} `--provider NAME` lists one host, and `shp-trace prices MODEL` all of a "
        "model's rates."
    )


def _as_text(row: Row) -> Row:
    if row["discount"]:
        row = row | {"discount": f"{digits(Decimal(row['discount']) * 100)}%"}
    return row
