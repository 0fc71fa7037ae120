"""Chooses the trees that the report shows, and gathers what each one's card needs."""

from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

from shp_trace.core.money import sum_of
from shp_trace.engine.model import Model
from shp_trace.output.rows import Row
from shp_trace.report.card import card

MOST_DEAREST, MOST_FLAGGED, MOST_AGENTS, MOST_CALLS, _MOST_WORDS = 30, 20, 40, 200, 300
_SAME_TREE = "{0}.trace_id IS NOT DISTINCT FROM s.trace_id AND {0}.tree_id = s.tree_id"
_SHOWN_AGENTS = f"all_agents a SEMI JOIN shown_trees s ON {_SAME_TREE.format('a')}"

Key = tuple[str | None, str]


def choose_trees(model: Model, findings: list[Row], named: list[Row]) -> tuple[list[Row], Row]:
    """Give the dearest and the flagged trees with their cards, and what is left out.

    Each finding about one of them gets its `link`, and so does each `named` tree or agent.
    """
    trees = model.rows(
        f"SELECT t.* FROM all_trees t SEMI JOIN trees_in_scope s ON {_SAME_TREE.format('t')} "
        "ORDER BY t.usd DESC NULLS LAST, t.start_ns, t.trace_id, t.tree_id"
    )
    found = defaultdict(list)
    for finding in findings:
        found[finding["tree"]].append(finding)
    for tree in trees:
        tree["findings"] = found[key_of(tree)]
        tree["named"] = [row for row in named if key_of(row) == key_of(tree)]
        severities = [finding["severity"] for finding in tree["findings"]]
        tree |= {f"{name}s": severities.count(name) for name in ("violation", "warning")}
    flagged = [tree for tree in trees[MOST_DEAREST:] if tree["violations"] or tree["warnings"]]
    flagged.sort(key=lambda tree: not tree["violations"])
    shown = trees[:MOST_DEAREST] + flagged[:MOST_FLAGGED]
    keys = set(map(key_of, shown))
    shown += [tree for tree in trees if tree["named"] and key_of(tree) not in keys]
    _add_cards(model, shown)
    rest = [tree for tree in trees if "anchor" not in tree]
    left_out = {
        "trees": len(rest),
        "flagged": sum(not tree["named"] for tree in flagged[MOST_FLAGGED:]),
        **sum_of(rest),
    }
    return shown, left_out


def key_of(row: Row) -> Key:
    return row["trace_id"], row["tree_id"]


def _add_cards(model: Model, trees: list[Row]) -> None:
    keys = {c: pa.array([tree[c] for tree in trees], pa.string()) for c in ("trace_id", "tree_id")}
    model.engine.put("shown_trees", pa.table(keys))
    members = _by_tree(
        model.rows(
            "SELECT a.trace_id, a.tree_id, a.agent_id, a.parent_id, a.agent, a.file "
            f"FROM {_SHOWN_AGENTS} "
            "ORDER BY coalesce(a.subtree_usd, 0) DESC, a.depth, a.start_ns, a.agent_id"
        )
    )
    ids = [
        id
        for tree in trees
        for id in _chosen(members[key_of(tree)], tree["named"] + tree["findings"])
    ]
    model.engine.put("shown_agents", pa.table({"agent_id": pa.array(ids, pa.int64())}))
    agents = _by_tree(
        model.rows(
            "SELECT a.*, c.grants, c.guards, w.gained FROM all_agents a "
            "SEMI JOIN shown_agents s ON a.agent_id = s.agent_id "
            "LEFT JOIN widenings w ON a.agent_id = w.agent_id "
            "LEFT JOIN capability_sets c ON a.agent_id = c.agent_id ORDER BY a.start_ns, a.agent_id"
        )
    )
    calls = _by_tree(_calls(model))
    # A child starts in its parent's file, and may do its work in one of its own.
    files = _by_tree(
        model.rows(
            "SELECT DISTINCT c.trace_id, c.tree_id, c.file FROM all_charges c "
            f"SEMI JOIN shown_trees s ON {_SAME_TREE.format('c')} ORDER BY c.file"
        )
    )
    for number, tree in enumerate(trees, 1):
        key = key_of(tree)
        tree["anchor"] = f"tree-{number}"
        tree["more_agents"] = len(members[key]) - len(agents[key])
        tree["words"] = _words(tree, [*agents[key], *files[key], *members[key]])
        tree |= card(tree, agents[key], calls[key])


def _chosen(dearest_first: list[Row], findings: list[Row]) -> set[int]:
    """Give the dearest agents and those with the gravest findings, each with its ancestors."""
    parents = {agent["agent_id"]: agent["parent_id"] for agent in dearest_first}
    flagged = dict.fromkeys(f["agent_id"] for f in findings if f.get("agent_id") is not None)
    chosen: set[int] = set()
    for id in [*list(parents)[:MOST_AGENTS], *list(flagged)[:MOST_AGENTS]]:
        while id is not None and id not in chosen:
            chosen.add(id)
            id = parents[id]
    return chosen


def _calls(model: Model) -> list[Row]:
    return model.rows(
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


def _by_tree(rows: Iterable[Row]) -> dict[Key, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[key_of(row)].append(row)
    return grouped


def _words(tree: Row, rows: list[Row]) -> list[str]:
    """Give what the filter finds a tree by, beyond the text of its row."""
    said = (row.get(name) for row in rows for name in ("agent", "title", "file"))
    return list(dict.fromkeys(filter(None, (*key_of(tree), *said))))[:_MOST_WORDS]
