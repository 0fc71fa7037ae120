"""Where text for people goes, and how much of it fits."""

import os
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from typing import TextIO

from shp_trace.core.text import printable

_PIPE_WIDTH, _LEAST_WIDTH, _MOST_ROWS = 100, 30, 50


@dataclass(frozen=True)
class Screen:
    """By default a pipe."""

    width: int = _PIPE_WIDTH
    colour: bool = False
    most_rows: int | None = _MOST_ROWS
    """None if lists are not to be shortened."""

    @classmethod
    def of(cls, out: TextIO, *, all_rows: bool = False) -> "Screen":
        width, colour = _PIPE_WIDTH, False
        if out.isatty():
            colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
            with suppress(OSError):
                width = os.get_terminal_size(out.fileno()).columns or width
        return cls(max(width, _LEAST_WIDTH), colour, None if all_rows else _MOST_ROWS)

    def wrapped(self, sentence: str, indent: str = "") -> list[str]:
        """Break between words only, so that a path or a flag can still be copied."""
        return textwrap.wrap(
            printable(sentence),
            self.width,
            initial_indent=indent,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )

    def styled(self, text: str, style: str) -> str:
        """Give text that is already printable in one of rich's styles, on a terminal."""
        if not self.colour:
            return text
        from rich.style import Style

        return Style.parse(style).render(text)

    def shortened(self, more: int, thing: str = "more row") -> list[str]:
        """Say how much of a list is not shown, and how to see it."""
        if not more:
            return []
        sentence = f"… and {more:,} {thing}{'s' * (more != 1)}: --all or --format csv shows all."
        return [self.styled(line, "dim") for line in self.wrapped(sentence)]
