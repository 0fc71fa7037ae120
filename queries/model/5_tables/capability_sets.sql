-- The grants and guards of each agent that records them. `promised` is whether our dispatcher
-- enforced them; another program never said that a child would be no wider than its parent.
SELECT
    a.agent_id, coalesce(f.grants, e.grants) AS grants, e.guards, e.tree_id IS NOT NULL AS ledgered,
    e.tree_id IS NOT NULL AND coalesce(t.gated, TRUE) AS promised
FROM all_lineage a
JOIN all_events e ON a.start_id = e.event_id
LEFT JOIN ledgers t ON e.tree_id = t.tree_id
-- Only at its end is it known which tools another program has offered an agent.
LEFT JOIN (SELECT event_id, grants FROM all_events WHERE grants IS NOT NULL) f
    ON CASE WHEN NOT t.gated THEN a.final_id END = f.event_id
WHERE e.grants IS NOT NULL AND e.type IN ('tree.start', 'subagent.start', 'turn.start')
