"""The rows of `spend`, for people."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from shp_trace.output.names import key_text
from shp_trace.output.rows import Row
from shp_trace.output.screen import Screen
from shp_trace.output.table import table_lines

_COMPARED = "usd previous_usd change_usd more_calls_usd dearer_calls_usd calls previous_calls"
_USUAL = "usd calls input_tokens output_tokens"
_LEFT_OUT = ("unpriced_calls", "unknown_calls", "unknown_cost_agents")


def spend_lines(
    keys: Sequence[str], rows: Iterable[Row], totals: Row, screen: Screen
) -> Iterator[str]:
    """Give the dearest rows, or the latest if they are by time, and the total of all."""
    every = [_shown(row) | {key: key_text(key, row[key]) for key in keys} for row in rows]
    if not every:
        yield "Nothing was spent."
        return
    by_time = not {"day", "week", "month"}.isdisjoint(keys)
    most = screen.most_rows or len(every)
    shown = every[-most:] if by_time else every[:most]
    figures = (_COMPARED if "change_usd" in totals else _USUAL).split()
    if "title" in every[0]:  # An id and a title leave no room for more.
        figures = [name for name in figures if not name.endswith("_tokens")]
    if "actual_usd" in totals:
        figures.insert(1, "actual_usd")
    if "token_kind" in keys:
        figures = [
            name.replace("input_tokens", "tokens") for name in figures if "output" not in name
        ]
    unknown = {name: None for name in figures if all(row[name] is None for row in every)}
    total = _shown(totals) | unknown | {keys[0]: "Total"}
    titles = ["title"] * any(row.get("title") for row in shown)
    columns = [
        *keys,
        *titles,
        *figures,
        *(n for n in ("left_out", "previous_left_out") if total.get(n)),
    ]
    yield from table_lines(columns, shown, replace(screen, most_rows=None), total=total)
    yield from screen.shortened(
        len(every) - len(shown), "earlier row" if by_time else "cheaper row"
    )


def _shown(row: Row) -> Row:
    left_out = sum(row[name] for name in _LEFT_OUT)
    return {**row, "left_out": left_out, "tokens": row["input_tokens"] + row["output_tokens"]}
