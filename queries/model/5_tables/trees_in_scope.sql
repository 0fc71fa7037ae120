-- The trees that were at work at some time in the range asked for.
WITH moments AS (
    SELECT trace_id, tree_id, start_ns, coalesce(end_ns, start_ns) AS end_ns FROM all_lineage
    UNION ALL
    SELECT trace_id, tree_id, time_ns, time_ns FROM all_charges
)
SELECT trace_id, tree_id, min(start_ns) AS start_ns
FROM moments m
WHERE $any_trace OR list_contains($traces, trace_id)
GROUP BY trace_id, tree_id
HAVING ($since_ns IS NULL OR max(end_ns) >= $since_ns)
    AND ($until_ns IS NULL OR min(m.start_ns) < $until_ns)
