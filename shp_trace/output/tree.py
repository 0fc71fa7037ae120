"""Draws the rows of `tree` as trees."""

import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import groupby

from shp_trace.output.names import name_of
from shp_trace.output.rows import Row
from shp_trace.output.screen import Screen
from shp_trace.output.table import table_lines

_MOST_INDENTS, _MOST_TREES = 8, 20
_COLUMNS = ("agent", "title", "outcome", "own_usd", "subtree_usd", "calls", "note")


def tree_lines(rows: Iterable[Row], screen: Screen | None = None) -> Iterator[str]:
    """Draw the latest trees, each with its dearest agents. `screen` is stdout's by default."""
    screen = screen or Screen.of(sys.stdout)
    grouped = groupby(rows, lambda row: (row["trace_id"], row["tree_id"]))
    numbered = enumerate(list(members) for _, members in grouped)
    latest = deque(numbered, screen.most_rows and _MOST_TREES)
    if not latest:
        yield "No agent was at work."
        return
    for index, (_, agents) in enumerate(latest):
        if index:
            yield ""
        yield from _one_tree(agents, screen)
    if earlier := latest[0][0]:
        yield from ["", *screen.shortened(earlier, "earlier tree")]


def branches(agents: list[Row]) -> Iterator[tuple[str, Row]]:
    """Give one tree's agents, each before its children and with the lines that lead to it."""
    children = defaultdict(list)
    for agent in agents:
        children[agent["parent_id"]].append(agent)
    waiting = [("", "", root) for root in reversed(children[None])]
    while waiting:
        branch, below, agent = waiting.pop()
        yield branch, agent
        below = below[-3 * (_MOST_INDENTS - 1) :]
        for place, child in enumerate(reversed(children[agent["agent_id"]])):
            waiting.append(
                (below + "├─ ", below + "│  ", child)
                if place
                else (below + "└─ ", below + "   ", child)
            )


def outcome_of(agent: Row) -> str:
    outcome, code = agent["outcome"] or "not recorded", agent["code"]
    return f"{outcome}: {code}" if code and code != outcome else str(outcome)


def _one_tree(agents: list[Row], screen: Screen) -> Iterator[str]:
    for heading in _headings(agents[0]):
        yield from (screen.styled(line, "cyan") for line in screen.wrapped(heading))
    yield from agent_lines(agents, screen)


def agent_lines(agents: list[Row], screen: Screen) -> Iterator[str]:
    """Draw one tree's dearest agents as a table."""
    # A parent's subtree costs no less than its child's, so no child is kept without its parent.
    dearest = sorted(agents, key=lambda agent: (-(agent["subtree_usd"] or 0), agent["depth"]))
    kept = {agent["agent_id"] for agent in dearest[: screen.most_rows]}
    shown = [_shown(*each) for each in branches([a for a in agents if a["agent_id"] in kept])]
    columns = [c for c in _COLUMNS if c not in ("title", "note") or any(row[c] for row in shown)]
    yield from table_lines(columns, shown, screen)
    yield from screen.shortened(len(agents) - len(shown), "cheaper agent")


def _headings(first: Row) -> list[str]:
    parts = [
        f"trace {first['trace_id']}" if first["trace_id"] else "no trace id",
        first["started"] and first["started"].strftime("%Y-%m-%d %H:%M:%S %Z"),
        first["project"],
    ]
    title = first["kind"] != "dispatch" and first.get("title")
    return list(filter(None, [title, "  ".join(filter(None, parts))]))


def _shown(branch: str, agent: Row) -> Row:
    notes = {
        "parent not in the input": agent["parent_missing"],
        "count may be low": agent["incomplete"],
        f"depth {agent['depth']}": agent["depth"] > _MOST_INDENTS,
    }
    return {
        **agent,
        "agent": branch + name_of(agent),
        "title": (agent["kind"] == "dispatch" and agent.get("title")) or "",
        "outcome": outcome_of(agent),
        "note": "; ".join(note for note, holds in notes.items() if holds),
    }
