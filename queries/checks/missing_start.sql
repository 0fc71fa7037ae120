-- Each agent of our dispatcher that did any work has its start on record.
WITH busy AS (
    SELECT agent_id FROM own_work /* hash the right side */
    UNION
    SELECT parent_id FROM own_agents
)
SELECT
    a.trace_id, a.span_id, a.file, a.line,
    CASE WHEN a.start_id IS NULL AND (
        b.agent_id IS NOT NULL OR a.outcome IN ('completed', 'exhausted')
        OR (a.closing ->> '$.durationMs') IS NOT NULL
    ) THEN 'violation' ELSE 'passed' END AS severity,
    named(a.agent) || ' was at work, and its start is not on record' AS message
FROM own_agents a
LEFT JOIN busy b ON a.agent_id = b.agent_id
-- `work_under_refusal` judges these.
WHERE coalesce(a.outcome, '') NOT IN ('refused', 'replayed')
