-- Each refused dispatch, denied tool call, and model call that its server turned away.
WITH refused AS (
    SELECT
        'dispatch' AS kind, code, agent, CAST(NULL AS VARCHAR) AS tool, reason,
        start_ns AS time_ns, trace_id, span_id, file, line
    FROM lineage
    WHERE outcome = 'refused'
    UNION ALL
    SELECT 'tool', code, agent, tool, reason, time_ns, trace_id, span_id, file, line
    FROM tool_calls
    WHERE code IS NOT NULL
    UNION ALL
    -- Under a ledger, such a call is tried again or is its agent's outcome.
    SELECT 'call', r.error_code, a.agent, NULL, r.reason, r.time_ns, r.trace_id, r.span_id, r.file, r.line
    FROM records r
    LEFT JOIN all_lineage a ON r.trace_id = a.trace_id AND r.parent_span_id = a.span_id
    WHERE r.type = 'usage' AND r.error_code IS NOT NULL AND r.cost_usd = 0 AND r.tree_id IS NULL
)
SELECT kind, code, agent, tool, reason, utc(time_ns) AS time, trace_id, span_id, file, line
FROM refused
ORDER BY time_ns, trace_id, span_id, file, line
