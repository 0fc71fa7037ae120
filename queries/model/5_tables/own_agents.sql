-- Each agent that our dispatcher ran, with its first and its last record, if its tree's start is there.
WITH ours AS (
    SELECT * FROM marks WHERE type NOT IN ('turn.start', 'final')
)
SELECT
    a.agent_id, a.parent_id, a.trace_id, a.span_id, a.tree_id, a.run_id, a.kind, a.agent, a.depth,
    a.outcome, a.parent_missing, a.start_id, a.final_id, a.file, a.line, a.stated_iterations,
    a.stated_unknown_usd, s.time_ns AS start_ns, f.time_ns AS end_ns, s.grants, s.guards,
    s.data AS opening, f.data AS closing
FROM all_lineage a
JOIN runs r ON a.agent_id = r.run
SEMI JOIN ledgers t ON a.tree_id = t.tree_id AND t.gated
LEFT JOIN ours s ON a.start_id = s.event_id
LEFT JOIN ours f ON a.final_id = f.event_id
-- A host's own spans may stand in the tree too.
WHERE r.tree_id IS NOT NULL
