"""Chooses the trees that the report shows, and gathers each one's card."""

from collections import Counter, defaultdict
from decimal import Decimal

import pyarrow as pa

from shp_trace.engine.model import Model
from shp_trace.output.amounts import amount
from shp_trace.output.names import name_of
from shp_trace.output.rows import Row
from shp_trace.output.tree import branches, outcome_of
from shp_trace.report.matrix import matrix

MOST_DEAREST, MOST_FLAGGED, MOST_AGENTS, MOST_CALLS = 30, 20, 40, 200
_UNITS = (("h", 3600 * 10**9), ("min", 60 * 10**9), ("s", 10**9), ("ms", 10**6))
_SAME_TREE = "{0}.trace_id IS NOT DISTINCT FROM s.trace_id AND {0}.tree_id = s.tree_id"


def choose_trees(model: Model, findings: list[Row]) -> tuple[list[Row], Row]:
    """Give the dearest and the flagged trees with their cards, and what is left out."""
    trees = model.rows(
        f"SELECT t.* FROM all_trees t SEMI JOIN trees_in_scope s ON {_SAME_TREE.format('t')} "
        "ORDER BY t.usd DESC NULLS LAST, t.start_ns, t.trace_id, t.tree_id"
    )
    flags = Counter((f["trace_id"], f["severity"]) for f in findings if f["trace_id"])
    for tree in trees:
        tree["violations"] = flags[tree["trace_id"], "violation"]
        tree["warnings"] = flags[tree["trace_id"], "warning"]
    cheaper = trees[MOST_DEAREST:]
    flagged = [tree for tree in cheaper if tree["violations"] or tree["warnings"]]
    flagged.sort(key=lambda tree: not tree["violations"])
    shown = trees[:MOST_DEAREST] + flagged[:MOST_FLAGGED]
    _add_cards(model, shown)
    left_out = {
        "trees": len(trees) - len(shown),
        "flagged": len(flagged[MOST_FLAGGED:]),
        "usd": _usd(trees) - _usd(shown),
    }
    return shown, left_out


def _usd(trees: list[Row]) -> Decimal:
    return Decimal(sum(tree["usd"] or 0 for tree in trees))


def _add_cards(model: Model, trees: list[Row]) -> None:
    keys = {c: pa.array([tree[c] for tree in trees], pa.string()) for c in ("trace_id", "tree_id")}
    model.engine.put("shown_trees", pa.table(keys))
    # A parent's subtree costs no less than its child's, so no child is chosen without its parent.
    agents = model.rows(
        f"""SELECT a.*, c.grants, c.guards,
            count(*) OVER (PARTITION BY a.trace_id, a.tree_id) AS agents
        FROM all_agents a SEMI JOIN shown_trees s ON {_SAME_TREE.format("a")}
        LEFT JOIN capability_sets c ON a.agent_id = c.agent_id
        QUALIFY row_number() OVER (PARTITION BY a.trace_id, a.tree_id
            ORDER BY coalesce(a.subtree_usd, 0) DESC, a.depth, a.start_ns, a.agent_id
        ) <= {MOST_AGENTS}
        ORDER BY a.start_ns, a.agent_id"""
    )
    ids = pa.array([agent["agent_id"] for agent in agents], pa.int64())
    model.engine.put("shown_agents", pa.table({"agent_id": ids}))
    calls = model.rows(
        f"""WITH made AS (
            SELECT c.trace_id, a.tree_id, c.agent_id, 'model' AS kind, c.model AS name,
                CAST(NULL AS VARCHAR) AS code, p.start_ns, p.end_ns
            FROM (SELECT trace_id, span_id, min(agent_id) AS agent_id, min(model) AS model
                FROM work WHERE type IN ('usage', 'model.request') GROUP BY trace_id, span_id) c
            JOIN all_lineage a ON c.agent_id = a.agent_id
            JOIN all_spans p ON c.trace_id = p.trace_id AND c.span_id = p.span_id
            UNION ALL
            SELECT trace_id, tree_id, agent_id,
                CASE WHEN code IS NULL THEN 'tool' ELSE 'denied' END, tool, code, time_ns, time_ns
            FROM all_tool_calls)
        SELECT m.*, count(*) OVER (PARTITION BY m.trace_id, m.tree_id) AS calls
        FROM made m SEMI JOIN shown_agents s ON m.agent_id = s.agent_id
        WHERE m.start_ns IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY m.trace_id, m.tree_id
            ORDER BY m.kind <> 'denied', m.start_ns, m.agent_id) <= {MOST_CALLS}
        ORDER BY m.start_ns, m.agent_id, m.kind"""
    )
    members: dict[tuple[str, str], tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for index, rows in enumerate((agents, calls)):
        for row in rows:
            members[row["trace_id"], row["tree_id"]][index].append(row)
    for tree in trees:
        tree |= _card(tree, *members[tree["trace_id"], tree["tree_id"]])


def _card(tree: Row, members: list[Row], calls: list[Row]) -> Row:
    agents = [agent for _, agent in branches(members)]
    row_of = {agent["agent_id"]: row for row, agent in enumerate(agents)}
    start = tree["start_ns"] or 0
    end = max([tree["end_ns"] or 0, *(call["end_ns"] for call in calls)])
    unit, unit_ns = next((each for each in _UNITS if end - start >= 3 * each[1]), _UNITS[-1])

    def at(ns: int | None, absent: int) -> float:
        return round(((ns or absent) - start) / unit_ns, 4)

    below: dict[int, Decimal] = defaultdict(Decimal)
    for agent in agents:
        below[agent["parent_id"]] += agent["subtree_usd"] or 0
        parent = row_of.get(agent["parent_id"])
        agent["level"] = 0 if parent is None else agents[parent]["level"] + 1
        agent["name"], agent["result"] = name_of(agent), outcome_of(agent)
        agent["own"], agent["subtree"] = (amount(agent[f"{p}_usd"]) for p in ("own", "subtree"))
    charted = [
        {
            **{name: agent[name] for name in ("name", "result", "own", "subtree", "level")},
            "outcome": agent["outcome"] or "not recorded",
            "parent": row_of.get(agent["parent_id"]),
            # The children that are not shown count as their parent's own, so that widths are true.
            "usd": (agent["subtree_usd"] or 0) - below[agent["agent_id"]],
            "paid": bool(agent["subtree_usd"]),
            "start": at(agent["start_ns"], start),
            "end": at(agent["end_ns"], end),
        }
        for agent in agents
    ]
    marks = [
        {
            "kind": call["kind"],
            "row": row_of[call["agent_id"]],
            "start": at(call["start_ns"], start),
            # A call that is logged at one instant still gets a sliver.
            "end": at(max(call["end_ns"], call["start_ns"] + (end - start) // 400), end),
            "text": [call["name"], call["code"]],
        }
        for call in calls
        if call["agent_id"] in row_of
    ]
    return {
        "agents": agents,
        "more_agents": members[0]["agents"] - len(agents),
        "more_calls": calls[0]["calls"] - len(calls) if calls else 0,
        "chart": {"agents": charted, "calls": marks, "unit": unit},
        "matrix": matrix(agents),
    }
