-- Each logged agent with calls that count in a ledger, and the one agent that made them there.
SELECT
    e.trace_id, e.parent_span_id AS span_id, min(k.trace_id) AS twin_trace_id,
    min(k.parent_span_id) AS twin_span_id
FROM all_events e
JOIN (
    SELECT d.event_id, k.trace_id, k.parent_span_id
    FROM duplicates d
    JOIN all_events k ON d.kept_id = k.event_id
    WHERE k.type = 'usage' AND k.tree_id IS NOT NULL
) k ON e.event_id = k.event_id
WHERE e.type = 'usage' AND e.tree_id IS NULL
GROUP BY e.trace_id, e.parent_span_id
HAVING min(k.parent_span_id) = max(k.parent_span_id)
