-- What each child's own calls cost, with its title.
WITH spent AS (
    SELECT
        agent_id,
        $spent
    FROM charges
    GROUP BY agent_id
)
SELECT
    a.agent, a.title, s.usd, s.certainty, s.calls, a.outcome, a.trace_id, a.tree_id, a.file, a.line,
    a.agent_id
FROM spent s
JOIN all_lineage a ON s.agent_id = a.agent_id
WHERE a.kind = 'dispatch'
ORDER BY s.usd DESC NULLS LAST, a.trace_id, a.span_id, a.agent_id
