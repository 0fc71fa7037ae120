-- One path holds one definition.
WITH compared AS (
    SELECT *, lag(hash) OVER (PARTITION BY definition ORDER BY start_ns, agent_id) AS earlier
    FROM child_identities
)
SELECT
    trace_id, span_id, file, line,
    CASE WHEN definition IS NULL OR hash IS NULL THEN 'unsupported'
        WHEN hash <> earlier THEN 'warning' ELSE 'passed' END AS severity,
    definition || ' changed from ' || substring(earlier, 1, 12) || ' to ' || substring(hash, 1, 12)
        AS message
FROM compared
