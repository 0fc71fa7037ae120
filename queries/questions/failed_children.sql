-- The children that failed or were cancelled, and what their own calls cost.
SELECT *
FROM spend_by_child
WHERE outcome IN ('failed', 'cancelled') AND (usd > 0 OR usd IS NULL)
ORDER BY usd DESC NULLS LAST, trace_id, agent_id
