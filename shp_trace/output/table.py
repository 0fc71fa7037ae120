"""Lines rows up in columns for a terminal. Nothing is ever cut short."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from shp_trace.core.money import dollars
from shp_trace.core.text import printable
from shp_trace.output.rows import is_money, plain

_GAP = "  "
_WIDEST = 60  # A longer cell pushes its own row along instead of widening the column.


def table_lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """Give a heading and a line for each row."""
    values = list(rows)
    laid = [_column(name, [row.get(name, "") for row in values]) for name in columns]
    for cells in zip(*laid, strict=True):
        yield _GAP.join(cells).rstrip()


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def cell(column: str, value: Any) -> str:
    if value is None:
        return "unknown" if is_money(column) else "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Decimal | int) and is_money(column):
        return dollars(Decimal(value))
    if isinstance(value, int):
        return str(value) if column == "line" or column.endswith(("_id", "_ns")) else f"{value:,}"
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M:%S")
    if isinstance(value, list):
        return printable(", ".join(map(plain, value))) or "-"
    return printable(plain(value))


def _column(name: str, values: list[Any]) -> list[str]:
    texts = [cell(name, value) for value in values]
    numeric = is_money(name) or any(type(value) in (int, float, Decimal) for value in values)
    if is_money(name):
        # Line the points up.
        places = [len(text.partition(".")[2]) if "$" in text else None for text in texts]
        most = max(filter(None, places), default=0)
        texts = [
            t if p is None else t + " " * (most - p) for t, p in zip(texts, places, strict=True)
        ]
    texts.insert(0, printable(name))
    widths = list(map(width, texts))
    widest = max((each for each in widths if each <= _WIDEST), default=0)
    pads = (" " * (widest - each) for each in widths)
    return [pad + t if numeric else t + pad for t, pad in zip(texts, pads, strict=True)]
