-- view. The keys by which events of different traces may be copies of each other. Two that are
-- both `ledgered` never are. Stores, archives and checkpoints find what to compare by these, so
-- this reads `all_events` alone, and each row depends on its own event alone.
SELECT event_id, trace_id, response_id AS copy_key, tree_id IS NOT NULL AS ledgered
FROM all_events
WHERE response_id IS NOT NULL
UNION ALL
SELECT event_id, trace_id, request_id AS copy_key, tree_id IS NOT NULL AS ledgered
FROM all_events
WHERE request_id IS NOT NULL AND type = 'usage'
UNION ALL
-- For `same_tokens`: the tokens with this minute, and with the next where that is near.
SELECT
    e.event_id, e.trace_id,
    concat_ws(' ', e.input_tokens, e.output_tokens, (e.time_ns + l.lead_ns) // 60000000000),
    e.tree_id IS NOT NULL
FROM all_events e
JOIN (SELECT 0 AS lead_ns UNION ALL SELECT 2000000000) l
    ON l.lead_ns = 0 OR e.time_ns % 60000000000 >= 58000000000
WHERE e.type = 'usage' AND e.input_tokens > 0
    AND (e.instrumentation IS NOT NULL OR e.tree_id IS NOT NULL
        OR (e.preference IS NOT NULL AND e.response_id IS NOT NULL))
UNION ALL
-- For a span that leaves out the reasoning, which has the minutes around its own as keys too.
SELECT
    event_id, trace_id,
    concat_ws(' ', input_tokens, output_tokens - reasoning_tokens, time_ns // 60000000000),
    tree_id IS NOT NULL
FROM all_events
WHERE type = 'usage' AND input_tokens > 0 AND reasoning_tokens > 0
    AND (instrumentation IS NOT NULL OR tree_id IS NOT NULL
        OR (preference IS NOT NULL AND response_id IS NOT NULL))
UNION ALL
-- A call in a program's log may be two minutes from its copy. One of the two has no response id.
SELECT
    e.event_id, e.trace_id,
    concat_ws(' ', e.input_tokens, e.output_tokens, e.time_ns // 60000000000 + m.minutes), FALSE
FROM all_events e
CROSS JOIN (SELECT -2 AS minutes UNION ALL SELECT -1 UNION ALL SELECT 1 UNION ALL SELECT 2) m
WHERE e.type = 'usage' AND e.input_tokens > 0
    AND e.instrumentation IS NOT NULL AND (e.preference IS NOT NULL OR e.response_id IS NULL)
UNION ALL
-- For `same_run`: a printed sum, and the records of its conversation. Those are no copies of each
-- other for that, and so pass as `ledgered`.
SELECT event_id, trace_id, 'run ' || trace_id, FALSE
FROM all_events
WHERE shared_by IS NOT NULL AND shared_usd IS NULL AND response_id IS NULL
UNION ALL
SELECT event_id, trace_id, 'run ' || replace(lower(conversation_id), '-', ''), TRUE
FROM all_events
WHERE length(conversation_id) = 36
UNION ALL
-- An older ledger names no conversation, and its cost is all that it has in one record.
SELECT event_id, trace_id, 'run ' || CAST(round(cost_usd, 6) AS VARCHAR), tree_id IS NOT NULL
FROM all_events
WHERE cost_usd > 0 AND (type = 'tree.final'
    OR (shared_by IS NOT NULL AND shared_usd IS NULL AND response_id IS NULL))
