-- A child ends before its parent does. Only our dispatcher promises this.
SELECT
    c.trace_id, c.span_id, c.file, c.line,
    CASE WHEN c.end_ns <= p.end_ns THEN 'passed'
        WHEN p.end_ns IS NULL OR (c.end_ns IS NULL AND c.start_ns <= p.end_ns) THEN 'unsupported'
        WHEN c.ledgered THEN 'violation' WHEN f.chained THEN 'warning'
        ELSE 'note' END AS severity,
    named(c.agent) || ' was still at work '
        || CAST((coalesce(c.end_ns, c.start_ns) - p.end_ns) // 1000000 AS VARCHAR)
        || ' ms after its parent had ended' AS message
FROM started_children c
JOIN formats f ON c.format = f.format
LEFT JOIN all_lineage p ON c.parent_id = p.agent_id
