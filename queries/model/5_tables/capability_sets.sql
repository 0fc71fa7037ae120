-- The grants and guards of each agent that records them.
SELECT a.agent_id, e.grants, e.guards
FROM all_lineage a
JOIN all_events e ON a.start_id = e.event_id
WHERE e.grants IS NOT NULL AND e.type IN ('tree.start', 'subagent.start')
