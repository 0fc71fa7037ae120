-- What each agent spent on model calls that only repeated a tool call, or the call before.
WITH again AS (
    SELECT c.*, r.tool, row_number() OVER (
        PARTITION BY c.agent_id, r.tool ORDER BY c.time_ns, c.event_id
    ) = 1 AS is_first
    FROM charges c
    JOIN repeats r ON c.event_id = r.event_id AND c.unit = 'call'
),
spent AS (
    SELECT
        agent_id, tool,
        min(CASE WHEN is_first THEN file END) AS file, min(CASE WHEN is_first THEN line END) AS line,
        $spent
    FROM again
    GROUP BY agent_id, tool
)
SELECT
    a.agent, a.title, s.usd, s.certainty, s.calls, s.tool, a.trace_id, a.tree_id, s.file, s.line,
    a.agent_id
FROM spent s
JOIN all_lineage a ON s.agent_id = a.agent_id
WHERE s.usd > 0
ORDER BY s.usd DESC, a.trace_id, a.agent_id, s.tool NULLS LAST
