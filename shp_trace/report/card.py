"""One tree's card: its agents in order, where its money went, and when each was at work."""

from collections import defaultdict
from decimal import Decimal

from shp_trace.output.amounts import amount_in
from shp_trace.output.names import titled
from shp_trace.output.rows import Row
from shp_trace.output.tree import branches, outcome_of
from shp_trace.report.matrix import matrix

_MOST_LEVELS = 6
_UNITS = (("h", 3600 * 10**9), ("min", 60 * 10**9), ("s", 10**9), ("ms", 10**6))


def card(tree: Row, members: list[Row], calls: list[Row]) -> Row:
    """Lay a tree out, and give each of its findings the `card` and `link` of its agent."""
    agents = [agent for _, agent in branches(members)]
    by_id: dict[int, Row] = {}
    for row, agent in enumerate(agents):
        parent = by_id.get(agent["parent_id"])
        by_id[agent["agent_id"]] = agent
        agent |= {
            "row": row,
            "anchor": f"{tree['anchor']}-agent-{row + 1}",
            "level": parent["level"] + 1 if parent else 0,
            "name": titled(agent),
            "result": outcome_of(agent),
            "severity": None,
        }
    for finding in reversed(tree["findings"]):  # The gravest is set last.
        about = by_id.get(finding["agent_id"], tree)
        finding |= {"card": tree, "link": about["anchor"]}
        about["severity"] = finding["severity"]
    for named in tree["named"]:
        named |= {"card": tree, "link": by_id.get(named.get("agent_id"), tree)["anchor"]}
    return {
        "agents": agents,
        "calls": [call | {"agent": by_id[call["agent_id"]]} for call in calls],
        "more_calls": calls[0]["calls"] - len(calls) if calls else 0,
        "slices": _slices(agents),
        "chart": _timeline(tree, by_id, calls),
        "matrix": matrix(agents),
    }


def duration(ns: int) -> str:
    unit, size = next((each for each in _UNITS if abs(ns) >= each[1]), _UNITS[-1])
    return f"{ns / size:,.1f}".removesuffix(".0") + f" {unit}" if ns else "0 s"


def _slices(agents: list[Row]) -> list[Row]:
    """Give each paid agent a box under its parent's, in per cent of the tree's cost."""
    paid = [agent for agent in agents if agent["subtree_usd"] and agent["level"] < _MOST_LEVELS]
    whole = sum(agent["subtree_usd"] for agent in paid if not agent["level"])
    next_left: dict[int | None, Decimal] = defaultdict(Decimal)
    slices = []
    for agent in sorted(paid, key=lambda agent: (agent["level"], -agent["subtree_usd"])):
        left = next_left[agent["agent_id"]] = next_left[agent["parent_id"]]
        width = 100 * agent["subtree_usd"] / whole
        next_left[agent["parent_id"]] += width
        slices.append({"agent": agent, "left": left, "width": width})
    return slices


def _timeline(tree: Row, agents: dict[int, Row], calls: list[Row]) -> Row:
    start = tree["start_ns"] or 0
    end = max([tree["end_ns"] or 0, *(call["end_ns"] for call in calls)])
    unit, unit_ns = next((each for each in _UNITS if end - start >= 3 * each[1]), _UNITS[-1])

    def span(row: Row) -> Row:
        first, last = row["start_ns"] or start, row["end_ns"] or end
        return {"start": (first - start) / unit_ns, "end": (last - start) / unit_ns}

    return {
        "unit": unit,
        "agents": [
            {
                "name": agent.get("title") or agent["name"],
                "outcome": agent["outcome"] or "not recorded",
                "row": agent["row"],
                "text": [agent["name"], agent["result"], f"own {amount_in(agent, 'own_usd')}"],
                **span(agent),
            }
            for agent in agents.values()
        ],
        "calls": [
            {
                "kind": call["kind"],
                "row": agents[call["agent_id"]]["row"],
                "text": [call["name"], call["code"]],
                **span(call),
            }
            for call in calls
        ],
    }
