-- A durable task runs once. Two state files cannot know of each other, so that is only a warning.
WITH numbered AS (
    SELECT
        *,
        row_number() OVER (
            PARTITION BY project_key, principal, agent_key, own_task ORDER BY start_ns, agent_id
        ) AS nth,
        row_number() OVER (
            PARTITION BY project_key, principal, agent_key, own_task, store ORDER BY start_ns, agent_id
        ) AS nth_in_store
    FROM child_identities
    WHERE own_task IS NOT NULL
)
SELECT
    trace_id, span_id, file, line,
    CASE WHEN nth_in_store > 1 THEN 'violation' WHEN nth > 1 THEN 'warning'
        ELSE 'passed' END AS severity,
    named(agent) || ' ran the task ' || own_task || ' again (run ' || CAST(nth AS VARCHAR) || ')'
        || CASE WHEN nth_in_store = 1 THEN ', with another state file' ELSE '' END AS message
FROM numbered
