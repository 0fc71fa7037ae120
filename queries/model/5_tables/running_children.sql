-- How many children of its tree ran once each had started. A parent lends its slot to its children.
-- `after_endless`: an earlier child has no end on record, so it may not have been running.
WITH children AS (
    SELECT agent_id, parent_id, trace_id, tree_id, start_ns, end_ns
    FROM all_lineage
    WHERE kind = 'dispatch' AND start_id IS NOT NULL
),
moments AS (
    SELECT *, start_ns AS time_ns, 1 AS step FROM children
    UNION ALL
    SELECT *, end_ns, -1 FROM children WHERE end_ns IS NOT NULL
),
among_siblings AS (
    SELECT
        *,
        sum(step) OVER (
            PARTITION BY trace_id, tree_id, parent_id ORDER BY time_ns, step, agent_id
            ROWS UNBOUNDED PRECEDING
        ) AS siblings
    FROM moments
),
slots AS (
    SELECT
        m.agent_id, m.step, m.start_ns,
        sum(CASE WHEN p.kind = 'dispatch' AND m.siblings = greatest(m.step, 0) THEN 0 ELSE m.step END)
            OVER (
                PARTITION BY m.trace_id, m.tree_id ORDER BY m.time_ns, m.step, m.agent_id
                ROWS UNBOUNDED PRECEDING
            ) AS running,
        min(CASE WHEN m.end_ns IS NULL THEN m.start_ns END) OVER (PARTITION BY m.trace_id, m.tree_id)
            AS endless_ns
    FROM among_siblings m
    LEFT JOIN all_lineage p ON m.parent_id = p.agent_id
)
SELECT
    agent_id, CAST(running AS BIGINT) AS running,
    coalesce(endless_ns < start_ns, FALSE) AS after_endless
FROM slots
WHERE step = 1
