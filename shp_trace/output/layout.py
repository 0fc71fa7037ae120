"""Has rich draw columns of text. Only this module loads it, so only a table pays for that.

Every cell goes in as `Text`, which rich never reads as markup or emoji codes.
"""

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shp_trace.output.screen import Screen

_GAP = 2
_LEAST_TEXT, _WHOLE_WORD = 20, 32  # A time and a trace id never wrap.
_TONES = {
    **dict.fromkeys(("failed", "refused", "violation"), "red"),
    **dict.fromkeys(("cancelled", "exhausted", "unfinished", "warning"), "yellow"),
    "completed": "green",
    "not recorded": "dim",
}


class Column(NamedTuple):
    name: str
    cells: list[str]
    numeric: bool


def laid_out(
    columns: Sequence[Column], screen: Screen, *, heading: bool, has_total: bool
) -> Iterator[str]:
    """Give a table or, where its columns cannot stand side by side, a block for each row."""
    if not columns:
        return
    if (widths := _widths(columns, screen.width, heading)) is None:
        yield from _lines(_blocks(columns, screen.width), screen)
        return
    table = Table(box=None, padding=(0, _GAP, 0, 0), pad_edge=False, show_header=heading)
    for column, width in zip(columns, widths, strict=True):
        # Numbers are set right by hand, since rich would drop the spaces that line points up.
        name = column.name.rjust(width) if column.numeric else column.name
        table.add_column(Text(name), width=width, overflow="fold")
    count = len(columns[0].cells)
    for index in range(count):
        cells = (_text(c, index, width) for c, width in zip(columns, widths, strict=True))
        table.add_row(*cells, style="bold" if has_total and index == count - 1 else None)
    yield from _lines(table, screen)


def width_of(text: str) -> int:
    return cell_len(text)


def cut(text: str, room: int) -> str:
    line = Text(text)
    line.truncate(room, overflow="ellipsis")
    return line.plain


def _widths(columns: Sequence[Column], room: int, heading: bool) -> list[int] | None:
    """Narrow the widest columns of text until all fit. Figures are never narrowed."""
    texts = [[*column.cells, column.name * heading] for column in columns]
    widths = [max(1, *map(cell_len, cells)) for cells in texts]
    room -= _GAP * (len(columns) - 1)
    least = [
        width if column.numeric else min(width, max(_LEAST_TEXT, _longest_word(cells)))
        for column, cells, width in zip(columns, texts, widths, strict=True)
    ]
    if sum(least) > room:
        return None if columns[0].cells else widths
    widths = [min(width, room) for width in widths]
    while sum(widths) > room:
        widths[max(range(len(widths)), key=lambda n: widths[n] * (widths[n] > least[n]))] -= 1
    return widths


def _longest_word(cells: list[str]) -> int:
    return min(_WHOLE_WORD, max((len(word) for text in cells for word in text.split()), default=0))


def _blocks(columns: Sequence[Column], room: int) -> Table:
    names = min(max(cell_len(column.name) for column in columns), room // 2)
    table = Table.grid(padding=(0, _GAP, 0, 0))
    table.add_column(width=names, overflow="fold", style="bold")
    table.add_column(width=room - names - _GAP, overflow="fold")
    for index in range(len(columns[0].cells)):
        if index:
            table.add_row()
        for column in columns:
            if column.cells[index] not in ("", "-"):
                table.add_row(Text(column.name), _text(column, index, 0))
    return table


def _text(column: Column, index: int, width: int) -> Text:
    text = column.cells[index]
    if column.numeric:
        return Text(text.rjust(width), "yellow" if text.startswith((*"≥≤≈", "unknown")) else "")
    is_verdict = column.name in ("outcome", "severity")
    return Text(text, _TONES.get(text.partition(":")[0], "") if is_verdict else "")


def _lines(table: Table, screen: Screen) -> Iterator[str]:
    file = io.StringIO()
    # With a height too, rich asks neither the terminal nor the environment for a size.
    Console(
        file=file,
        width=screen.width,
        height=1,
        color_system="standard" if screen.colour else None,
        force_jupyter=False,
    ).print(table)
    return (line.rstrip() for line in file.getvalue().split("\n")[:-1])
