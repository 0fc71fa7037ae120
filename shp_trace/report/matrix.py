"""Each agent's grants, set against its parent's."""

from shp_trace.output.rows import Row

MOST_GRANTS, _MOST_GUARDS, _MOST_CHARS = 40, 5, 240


def matrix(agents: list[Row]) -> Row | None:
    """Give nothing for a tree that records no grants."""
    recorded = {agent["agent_id"]: agent for agent in agents if agent["grants"] is not None}
    if not recorded:
        return None
    every = {grant for agent in recorded.values() for grant in agent["grants"] if grant}
    cells = {
        id: {grant: _cell(grant, agent, recorded.get(agent["parent_id"])) for grant in every}
        for id, agent in recorded.items()
    }
    wider = {grant for row in cells.values() for grant, cell in row.items() if cell == "wider"}
    grants = sorted(sorted(every, key=lambda grant: (grant not in wider, grant))[:MOST_GRANTS])
    rows = []
    for id, agent in recorded.items():
        own = set(agent["guards"] or ())
        inherited = set(recorded.get(agent["parent_id"], {}).get("guards") or ())
        rows.append(
            {
                "agent": agent,
                "cells": [cells[id][grant] for grant in grants],
                "gained": _listed(own - inherited),
                "shed": _listed(inherited - own),
            }
        )
    return {"grants": grants, "rows": rows, "more_grants": len(every) - len(grants)}


def _cell(grant: str, agent: Row, parent: Row | None) -> str:
    inherited = parent is not None and _holds(parent, grant)
    if grant in agent["grants"]:
        return "wider" if grant in (agent["gained"] or ()) else "held"
    if _holds(agent, grant):
        return "covered"
    return "dropped" if inherited else ""


def _holds(agent: Row, grant: str) -> bool:
    wildcards = [f"{grant.partition(':')[0]}:*"]
    if grant.startswith("tool:mcp__"):
        wildcards.append(f"tool:mcp__{grant.split('__')[1]}__*")
    return any(each in agent["grants"] for each in (grant, *wildcards))


def _listed(guards: set[str]) -> list[str]:
    texts = [
        g if len(g) <= _MOST_CHARS else g[:_MOST_CHARS] + "…" for g in sorted(filter(None, guards))
    ]
    more = len(texts) - _MOST_GUARDS
    return texts[:_MOST_GUARDS] + ([f"and {more:,} more"] if more > 0 else [])
