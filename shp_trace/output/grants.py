"""What agents were refused and what they were allowed, for people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from shp_trace.core.text import printable
from shp_trace.output.names import name_of
from shp_trace.output.rows import Row
from shp_trace.output.screen import Screen
from shp_trace.output.table import cell, table_lines


def refusal_lines(rows: Iterable[Row], screen: Screen) -> Iterator[str]:
    """Give a table for each file, since a path would leave a row no room for its reason."""
    every, by_file = iter(rows), defaultdict(list)
    for row in islice(every, screen.most_rows):
        asked = {"dispatch": "(dispatch)", "call": "(model call)"}.get(row["kind"], row["tool"])
        by_file[row["file"]].append(row | {"agent": name_of(row), "tool": asked})
    if not by_file:
        yield "No refusal is on record."
    for index, (file, refused) in enumerate(by_file.items()):
        if index:
            yield ""
        yield screen.styled(printable(file), "cyan")
        yield from table_lines(("line", "time", "code", "agent", "tool", "reason"), refused, screen)
    yield from screen.shortened(sum(1 for _ in every), "later refusal")


def attenuation_lines(rows: Iterable[Row], screen: Screen) -> Iterator[str]:
    every, row = iter(rows), None
    for row in islice(every, screen.most_rows):
        under = f" under {row['parent']}" if row["parent"] else ""
        head = f"{name_of(row)}{under}{'' if row['recorded'] else ': not recorded'}"
        yield from (screen.styled(line, "bold") for line in screen.wrapped(head))
        yield screen.styled(printable(f"  {row['file']}:{row['line']}"), "dim")
        if not row["recorded"]:
            continue
        changes = {
            "  lost": row["grants_lost"] or "nothing",
            "  holds": row["grants_held"] or "nothing",
            "  gained": row["guards_gained"] or "no guard",
        }
        if row["grants_gained"]:
            changes = {"  WIDER by": row["grants_gained"], **changes}
        listed = [{"change": change, "names": cell("", names)} for change, names in changes.items()]
        yield from table_lines(("change", "names"), listed, screen, heading=False)
    if row is None:
        yield "No child started."
    yield from screen.shortened(sum(1 for _ in every), "later agent")
