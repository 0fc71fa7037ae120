-- No more children run at once than the limit. A parent lends its slot to its running children.
SELECT
    c.trace_id, c.span_id, c.file, c.line,
    CASE WHEN c.max_concurrency IS NULL THEN 'unsupported'
        WHEN r.running <= c.max_concurrency THEN 'passed'
        WHEN r.after_endless THEN 'warning' ELSE 'violation' END AS severity,
    named(c.agent) || ' made ' || CAST(r.running AS VARCHAR) || ' children run at once, and the limit is '
        || CAST(c.max_concurrency AS VARCHAR) AS message
FROM started_children c
JOIN running_children r ON c.agent_id = r.agent_id
