-- For each child that started: the grants it lost, those it holds, and what it gained.
SELECT
    a.trace_id, a.span_id, a.parent_span_id, a.agent, p.agent AS parent, a.depth,
    c.grants IS NOT NULL AND u.grants IS NOT NULL AS recorded,
    CASE WHEN c.grants IS NOT NULL
        THEN list_sort(list_filter(u.grants, lambda g: NOT holds(c.grants, g))) END
        AS grants_lost,
    list_sort(c.grants) AS grants_held,
    CASE WHEN u.grants IS NOT NULL
        THEN list_sort(list_filter(c.guards, lambda g: NOT list_contains(u.guards, g))) END
        AS guards_gained,
    a.file, a.line, w.gained AS grants_gained
FROM lineage a
LEFT JOIN all_lineage p ON a.parent_id = p.agent_id
LEFT JOIN capability_sets c ON a.agent_id = c.agent_id
LEFT JOIN capability_sets u ON a.parent_id = u.agent_id
LEFT JOIN widenings w ON a.agent_id = w.agent_id
WHERE a.kind = 'dispatch' AND coalesce(a.outcome, '') NOT IN ('refused', 'replayed')
    AND coalesce(a.code, '') <> 'cancelled_before_start'
ORDER BY a.start_ns, a.trace_id, a.span_id, a.agent_id
