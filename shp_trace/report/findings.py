"""The audit's findings, each traced to the agent that it is about."""

from collections.abc import Iterable
from itertools import groupby, islice

import pyarrow as pa

from shp_trace.engine.model import Model
from shp_trace.output.rows import Row

_MOST_PER_CHECK = 1000
_NOWHERE = dict.fromkeys(("tree", "agent_id", "link"))

# A trace may hold several trees, so a finding is placed by its span. A record with no trace id
# has only its line, which counts if it holds the work of one agent alone.
_PLACED = """
WITH places AS (
    SELECT trace_id, span_id, file, line, agent_id FROM all_lineage
    UNION ALL SELECT trace_id, span_id, file, line, agent_id FROM all_charges
    UNION ALL SELECT trace_id, span_id, file, line, agent_id FROM work
),
matches AS (
    SELECT f.number, p.agent_id
    FROM places p JOIN found f ON p.trace_id = f.trace_id AND p.span_id = f.span_id
    UNION ALL
    SELECT f.number, p.agent_id
    FROM places p JOIN found f ON p.file = f.file AND p.line = f.line
    WHERE f.span_id IS NULL AND p.trace_id IS NOT DISTINCT FROM f.trace_id
),
placed AS (
    SELECT number, min(agent_id) AS agent_id FROM matches
    GROUP BY number HAVING min(agent_id) = max(agent_id)
),
only_trees AS (
    SELECT trace_id, min(tree_id) AS tree_id FROM all_lineage
    GROUP BY trace_id HAVING min(tree_id) = max(tree_id)
)
SELECT f.number, a.agent_id, f.trace_id, coalesce(a.tree_id, t.tree_id) AS tree_id
FROM found f
LEFT JOIN placed p ON f.number = p.number
LEFT JOIN all_lineage a ON p.agent_id = a.agent_id
LEFT JOIN only_trees t ON f.trace_id = t.trace_id
"""


def placed(model: Model, found: pa.Table) -> list[Row]:
    """Give each finding with its `number` and, where it is about one, its `tree` and `agent_id`."""
    numbered = found.append_column("number", pa.array(range(1, found.num_rows + 1), pa.int64()))
    findings = [row | _NOWHERE for row in numbered.to_pylist()]
    if findings:
        model.engine.put(
            "found", numbered.select(["number", "trace_id", "span_id", "file", "line"])
        )
        for row in model.rows(_PLACED):
            tree = row["tree_id"] and (row["trace_id"], row["tree_id"])
            findings[row["number"] - 1] |= {"tree": tree, "agent_id": row["agent_id"]}
    return findings


def first_of_each(findings: Iterable[Row]) -> list[Row]:
    """Keep a flood from one check from hiding the others, or making the file too large to open."""
    groups = groupby(findings, lambda finding: (finding["severity"], finding["check"]))
    return [finding for _, group in groups for finding in islice(group, _MOST_PER_CHECK)]
