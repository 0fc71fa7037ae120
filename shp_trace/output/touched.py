"""What the agents touched, for people."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from shp_trace.output.names import name_of
from shp_trace.output.rows import Row
from shp_trace.output.screen import Screen
from shp_trace.output.table import table_lines

HEADINGS = {
    "write": "Wrote",
    "shell": "Ran",
    "url": "Fetched",
    "mcp": "Called over MCP",
    "read": "Read",
    "argument": "Named in commands",
}


def resource_of(row: Row) -> str:
    """Give the resource, and after a program its subcommands: `git (diff, push)`."""
    if row["resource"] is None:
        return "(not on record)"
    verbs = [command.partition(" ")[2] for command in row["commands"] if row["access"] == "shell"]
    listed = ", ".join(filter(None, verbs))
    return f"{row['resource']} ({listed})" if listed else str(row["resource"])


def touched_lines(rows: Iterable[Row], screen: Screen) -> Iterator[str]:
    index = None
    for index, (access, group) in enumerate(groupby(rows, lambda row: row["access"])):
        if index:
            yield ""
        yield screen.styled(HEADINGS.get(access, "Other"), "cyan")
        shown = (row | {"agent": name_of(row), "resource": resource_of(row)} for row in group)
        yield from table_lines(("agent", "resource", "calls", "last_time"), shown, screen)
    if index is None:
        yield "Nothing of the kind is on record as touched."
