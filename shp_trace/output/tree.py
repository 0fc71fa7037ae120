"""Draws the rows of `tree` as trees."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from shp_trace.core.money import dollars
from shp_trace.core.text import printable
from shp_trace.output.rows import Row
from shp_trace.output.table import table_lines

_MOST_INDENTS = 20
_COLUMNS = ("agent", "outcome", "own_usd", "subtree_usd", "calls", "note")


def tree_lines(rows: Iterable[Row]) -> Iterator[str]:
    for index, (_, members) in enumerate(groupby(rows, lambda r: (r["trace_id"], r["tree_id"]))):
        agents = list(members)
        if index:
            yield ""
        yield _heading(agents[0])
        shown = [_shown(branch, agent) for branch, agent in branches(agents)]
        columns = _COLUMNS if any(row["note"] for row in shown) else _COLUMNS[:-1]
        yield from table_lines(columns, shown)


def branches(agents: list[Row]) -> Iterator[tuple[str, Row]]:
    """Give one tree's agents, each before its children and with the lines that lead to it."""
    children = defaultdict(list)
    for agent in agents:
        children[agent["parent_id"]].append(agent)
    waiting = [("", "", root) for root in reversed(children[None])]
    while waiting:
        branch, below, agent = waiting.pop()
        yield branch, agent
        below = below[-3 * _MOST_INDENTS :]
        for place, child in enumerate(reversed(children[agent["agent_id"]])):
            waiting.append(
                (below + "├─ ", below + "│  ", child)
                if place
                else (below + "└─ ", below + "   ", child)
            )


def name_of(agent: Row) -> str:
    return str(agent["agent"] or {"turn": "(turn)", "tree": "(tree)"}.get(agent["kind"], "(child)"))


def outcome_of(agent: Row) -> str:
    outcome, code = agent["outcome"] or "not recorded", agent["code"]
    return f"{outcome}: {code}" if code and code != outcome else str(outcome)


def _heading(first: Row) -> str:
    parts = [
        f"trace {first['trace_id']}" if first["trace_id"] else "no trace id",
        first["started"] and first["started"].strftime("%Y-%m-%d %H:%M:%S %Z"),
        first["project"],
    ]
    return printable("  ".join(filter(None, parts)))


def _shown(branch: str, agent: Row) -> Row:
    notes = {
        "parent not in the input": agent["parent_missing"],
        "count may be low": agent["incomplete"],
        f"depth {agent['depth']}": agent["depth"] > _MOST_INDENTS,
    }
    return {
        "agent": branch + name_of(agent),
        "outcome": outcome_of(agent),
        "own_usd": amount_of(agent, "own"),
        "subtree_usd": amount_of(agent, "subtree"),
        "calls": agent["calls"],
        "note": "; ".join(note for note, holds in notes.items() if holds),
    }


def amount_of(agent: Row, part: str) -> str | None:
    usd = agent[f"{part}_usd"]
    return None if usd is None else ("≥ " if agent[f"{part}_left_out"] else "") + dollars(usd)
