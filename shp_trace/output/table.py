"""Rows as a table that fits the screen. A long cell wraps, and none is cut short."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from shp_trace.core.text import printable
from shp_trace.output.amounts import amount, amount_in
from shp_trace.output.rows import is_money, plain
from shp_trace.output.screen import Screen

# rich holds a table whole while it lays it out, so a long one goes out in pages.
_PAGE_ROWS = 500


def table_lines(
    columns: Sequence[str],
    rows: Iterable[Mapping[str, Any]],
    screen: Screen | None = None,
    *,
    total: Mapping[str, Any] | None = None,
    heading: bool = True,
) -> Iterator[str]:
    """Give a heading, the rows, and a last row in bold if there is a `total`.

    `screen` is stdout's by default. An amount is marked by the certainty beside it in its row.
    """
    from shp_trace.output.layout import Column, laid_out

    screen = screen or Screen.of(sys.stdout)
    every = iter(rows)
    shown = islice(every, screen.most_rows)
    page = list(islice(shown, _PAGE_ROWS))
    while True:
        following = list(islice(shown, _PAGE_ROWS))
        last = [total] if total and not following else []
        laid = [Column(printable(name), *_cells(name, page + last)) for name in columns]
        yield from laid_out(laid, screen, heading=heading, has_total=bool(last))
        if not following:
            break
        page = following
        yield ""
    yield from screen.shortened(sum(1 for _ in every))


def cell(column: str, value: Any) -> str:
    if value is None:
        return "unknown" if is_money(column) else "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Decimal | int) and is_money(column):
        return amount(value)
    if isinstance(value, int):
        return str(value) if column == "line" or column.endswith(("_id", "_ns")) else f"{value:,}"
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M:%S")
    if isinstance(value, list):
        return printable(", ".join(map(plain, value))) or "-"
    return printable(plain(value))


def _cells(name: str, rows: list[Mapping[str, Any]]) -> tuple[list[str], bool]:
    """Give a column's texts, and whether it holds numbers."""
    values = [row.get(name, "") for row in rows]
    if not is_money(name):
        numeric = any(type(value) in (int, float, Decimal) for value in values)
        return [cell(name, value) for value in values], numeric
    texts = [
        amount_in(row, name) if type(value) in (int, Decimal) else cell(name, value)
        for row, value in zip(rows, values, strict=True)
    ]
    # Line the points up.
    places = [len(text.partition(".")[2]) if "$" in text else None for text in texts]
    most = max(filter(None, places), default=0)
    return [t + " " * (most - p) if p else t for t, p in zip(texts, places, strict=True)], True
