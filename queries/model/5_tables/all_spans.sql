-- One row for each span, as `convert` would write it.
SELECT
    trace_id, span_id, min(parent_span_id) AS parent_span_id,
    CASE min(CASE WHEN type LIKE 'tree.%' THEN 1 WHEN type LIKE 'subagent.%' THEN 2
        WHEN type IN ('turn.start', 'final') THEN 3 WHEN type IN ('model.request', 'usage') THEN 4
        WHEN type IN ('tool.call', 'tool.result') THEN 5 WHEN type = 'tool.decision' THEN 6
        WHEN type LIKE 'mcp.%' THEN 7 END)
        WHEN 1 THEN 'tree' WHEN 2 THEN 'dispatch' WHEN 3 THEN 'turn' WHEN 4 THEN 'model'
        WHEN 5 THEN 'tool' WHEN 6 THEN 'decision' WHEN 7 THEN 'mcp' ELSE 'other' END AS kind,
    min(time_ns) AS start_ns, max(time_ns) AS end_ns, count(*) AS records, min(event_id) AS event_id
FROM all_records
WHERE trace_id IS NOT NULL
GROUP BY trace_id, span_id
