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
