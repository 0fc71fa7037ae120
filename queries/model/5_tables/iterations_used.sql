-- The iterations of each agent: what its records show or what it states, whichever is more.
WITH shown AS (
    SELECT
        agent_id,
        -- A retry repeats its iteration's number.
        count(DISTINCT data ->> '$.iteration') AS numbered,
        sum(CASE WHEN type = 'usage' AND error_code IS NULL THEN coalesce(iterations, 1) END) AS answered
    FROM work /* hash the right side */
    WHERE type IN ('model.request', 'usage')
    GROUP BY agent_id
)
SELECT
    a.trace_id, a.tree_id, a.agent_id,
    CAST(greatest(
        coalesce(s.numbered, 0), coalesce(s.answered, 0),
        CASE WHEN a.kind = 'tree' THEN 0 ELSE coalesce(a.stated_iterations, 0) END
    ) AS BIGINT) AS iterations
FROM all_lineage a
LEFT JOIN shown s ON a.agent_id = s.agent_id
