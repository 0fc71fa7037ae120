"""Reads a price file: TOML, with a table for each model."""

import re
import tomllib
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from itertools import combinations
from pathlib import Path
from typing import Any

from shp_trace.core.errors import InputError
from shp_trace.core.prices.names import host_of, spellings
from shp_trace.core.prices.rates import (
    EARLIEST,
    ENDLESS,
    SEARCH_PARTS,
    TOKEN_PARTS,
    Band,
    Context,
    Rate,
    start_ns,
)

MAX_FILE_BYTES = 16 * 2**20
MAX_RATE = 10_000
_KEYS = (*TOKEN_PARTS, *SEARCH_PARTS)
_PROVIDER = re.compile(r"providers?\.(.+)")


class PriceFile:
    """What a price file says. Names are kept in lower case."""

    def __init__(self, text: str = "", name: str = "") -> None:
        self.discounts: dict[str, Decimal] = {}
        """By the name of a model or a provider."""
        self.general_discount: Decimal | None = None
        self._windows: dict[str, int] = {}
        starts: dict[str, dict[int, Rate]] = {}
        for title, table in _tables(_document(text, name), ""):
            key = title.strip().lower()
            try:
                if rest := self._take_settings(key, table):
                    rate, start = _rate(rest), _start(rest.get("from"))
                    if starts.setdefault(key, {}).setdefault(start, rate) != rate:
                        raise _Fault("has two prices at once. Give each its own `from` date.")
                elif not table:
                    _rate(table)
            except _Fault as fault:
                raise InputError(f"{_place(text, name, title)} {fault}") from None
        self.models = {model: _bands(rates) for model, rates in starts.items()}
        """Each model's bands, oldest first."""

    def bands(self, context: Context, host: str) -> tuple[list[Band], list[str]]:
        """Give the closest table's bands, and the words of the context that its name covers."""
        words = [word for word in (context.speed, context.service_tier, context.region) if word]
        names = _names(spellings(context.model), host, context.provider)
        for size in range(len(words), -1, -1):
            for covered in combinations(words, size):
                for name in names:
                    if bands := self.models.get("-".join([name, *covered])):
                        return bands, list(covered)
        return [], []

    def discount(self, names: list[str], host: str) -> Decimal:
        """Give the model's discount, or else its host's, or else the file's."""
        keys = [*_names(names, host), host, *(["google"] if host == "vertex" else [])]
        found = (self.discounts[key] for key in keys if key in self.discounts)
        return next(found, self.general_discount or Decimal(0))

    def context_window(self, model: str, host: str) -> int | None:
        return next(filter(None, map(self._windows.get, _names(spellings(model), host))), None)

    def _take_settings(self, key: str, table: dict[str, Any]) -> dict[str, Any]:
        """Keep what a table says for all time, and give the rest."""
        rest, provider = dict(table), _PROVIDER.fullmatch(key)
        if "discount" in rest:
            discount = _discount(rest.pop("discount"))
            name = host_of(provider[1]) if provider else key
            if not key:
                self.general_discount = discount
            elif "from" in rest or self.discounts.setdefault(name, discount) != discount:
                raise _Fault("has a discount for a period. A discount holds at all times.")
        if rest and not key:
            raise _Fault(f"has `{next(iter(rest))}`; only `discount` goes there.")
        if rest and provider and "input" not in rest:
            raise _Fault(f"has `{next(iter(rest))}`; a provider takes only `discount`.")
        if "context_window" in rest:
            window = self._windows[key] = rest.pop("context_window")
            if type(window) is not int or window < 1:
                raise _Fault(f"has context_window = {_shown(window)}. Give a number of tokens.")
        return rest


class _Fault(Exception):
    """What is wrong with a table, worded to follow its place."""


def read_price_file(path: Path) -> tuple[str, PriceFile]:
    """Give a file's text, and what it says."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: a price file may hold {MAX_FILE_BYTES // 2**20} MiB.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save the price file as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read the price file: {error.strerror}.") from error
    if not _document(text, str(path)):
        raise InputError(
            f"{path}: the price file is empty. Give a [model] with its `input` and `output` "
            "rates, or a `discount`; or leave the file out, to use the list's prices."
        )
    return text, PriceFile(text, str(path))


def _document(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{name}: not valid TOML: {error}. A model's name needs quotes if it holds / or :"
        ) from error


def _names(models: list[str], *hosts: str) -> list[str]:
    """A table for the model at its host comes before one for the model anywhere."""
    return [f"{host.lower()}/{model}" for host in hosts if host for model in models] + models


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


def _rate(table: dict[str, Any]) -> Rate:
    parts = {key: value for key, value in table.items() if key != "from"}
    for key, value in parts.items():
        if key not in _KEYS:
            raise _Fault(
                f"has `{key}`; a model takes {', '.join(_KEYS)}, discount, context_window and from."
            )
        if not _is_number(value) or not 0 <= value <= MAX_RATE:
            unit = "thousand searches" if key in SEARCH_PARTS else "million tokens"
            raise _Fault(
                f"has {key} = {_shown(value)}. Give dollars per {unit}, "
                f"as a number from 0 to {MAX_RATE} without quotes."
            )
    for key in ("input", "output"):
        if key not in parts:
            raise _Fault(f"needs `{key}`, in dollars per million tokens.")
    return Rate.of({key: Decimal(value) for key, value in parts.items()}, "price file")


def _discount(value: Any) -> Decimal:
    if not _is_number(value) or not 0 <= value < 1 or round(value, 6) != value:
        raise _Fault(
            f"has discount = {_shown(value)}. Give the share that is taken off, from 0 to below "
            "1, to six places and without quotes: 0.2 is 20% off."
        )
    return Decimal(value)


def _is_number(value: object) -> bool:
    return type(value) is int or (isinstance(value, Decimal) and value.is_finite())


def _shown(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


def _start(value: object) -> int:
    if value is None:
        return EARLIEST
    try:
        when = value if isinstance(value, date) else datetime.fromisoformat(str(value))
    except ValueError:
        raise _Fault(f"has from = {value}. Give a date such as 2026-03-01.") from None
    return max(EARLIEST, min(start_ns(when), ENDLESS))


def _bands(rates: dict[int, Rate]) -> list[Band]:
    starts = sorted(rates)
    ends = [*starts[1:], ENDLESS]
    return [Band(rates[start], start, end) for start, end in zip(starts, ends, strict=True)]
