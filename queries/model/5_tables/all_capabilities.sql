-- One row for each agent and grant or guard.
WITH held AS (
    SELECT s.agent_id, 'grant' AS kind, g.name
    FROM capability_sets s CROSS JOIN UNNEST(s.grants) AS g(name)
    UNION ALL
    SELECT s.agent_id, 'guard' AS kind, g.name
    FROM capability_sets s CROSS JOIN UNNEST(s.guards) AS g(name)
)
SELECT a.trace_id, a.span_id, a.tree_id, a.agent_id, a.agent, a.start_ns, h.kind, h.name
FROM held h
JOIN all_lineage a ON h.agent_id = a.agent_id
