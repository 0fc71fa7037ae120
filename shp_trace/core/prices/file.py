"""Reads a price file: TOML, with a table for each model."""

import tomllib
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from shp_trace.core.errors import InputError
from shp_trace.core.prices.rates import EARLIEST, ENDLESS, Band, Rate, start_ns

MAX_RATE = 10_000
_KEYS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def parse_price_file(text: str, name: str) -> dict[str, list[Band]]:
    """Give each model's bands, oldest first, under its name in lower case."""
    try:
        document = tomllib.loads(text, parse_float=Decimal)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{name}: not valid TOML: {error}. A model's name needs quotes if it holds / or :"
        ) from error
    starts: dict[str, dict[int, Rate]] = {}
    for model, table in _tables(document, ""):
        where = _place(text, name, model)
        rate, start = _rate(table, where), _start(table.get("from"), where)
        if starts.setdefault(model.strip().lower(), {}).setdefault(start, rate) != rate:
            raise InputError(f"{where} has two prices at once. Give each its own `from` date.")
    return {model: _bands(rates) for model, rates in starts.items()}


def _tables(table: dict[str, Any], model: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each model's own keys. TOML reads an unquoted [gpt-4.1] as a table in a table."""
    own = {}
    for key, value in table.items():
        inner = value if isinstance(value, list) and value else [value]
        if all(isinstance(each, dict) for each in inner):
            for each in inner:
                yield from _tables(each, f"{model}.{key}" if model else key)
        else:
            own[key] = value
    if own or (model and not table):
        yield model, own


def _place(text: str, name: str, model: str) -> str:
    for number, line in enumerate(text.splitlines(), 1):
        if model and line.partition("#")[0].strip(" \t[]\"'") == model:
            return f"{name}:{number}: [{model}]"
    return f"{name}: [{model}]" if model else f"{name}: the top of the file, outside any [model],"


def _rate(table: dict[str, Any], where: str) -> Rate:
    parts = {key: value for key, value in table.items() if key != "from"}
    for key, value in parts.items():
        if key not in _KEYS:
            raise InputError(f"{where} has `{key}`; a model takes {', '.join(_KEYS)} and from.")
        number = type(value) in (int, Decimal) and Decimal(value).is_finite()
        if not number or not 0 <= value <= MAX_RATE:
            shown = f'"{value}"' if isinstance(value, str) else value
            raise InputError(
                f"{where} has {key} = {shown}. Give dollars per million tokens, "
                f"as a number from 0 to {MAX_RATE} without quotes."
            )
    for key in ("input", "output"):
        if key not in parts:
            raise InputError(f"{where} needs `{key}`, in dollars per million tokens.")
    return Rate.of({key: Decimal(value) for key, value in parts.items()}, "price file")


def _start(value: object, where: str) -> int:
    if value is None:
        return EARLIEST
    try:
        when = value if isinstance(value, date) else datetime.fromisoformat(str(value))
    except ValueError:
        raise InputError(f"{where} has from = {value}. Give a date such as 2026-03-01.") from None
    return max(EARLIEST, min(start_ns(when), ENDLESS))


def _bands(rates: dict[int, Rate]) -> list[Band]:
    starts = sorted(rates)
    ends = [*starts[1:], ENDLESS]
    return [Band(rates[start], start, end) for start, end in zip(starts, ends, strict=True)]
