-- view. The events that another source may hold too. Of copies, the lowest `standing` counts.
SELECT
    e.event_id, e.trace_id, e.span_id, e.type, e.time_ns, e.response_id, e.request_id, e.model,
    e.input_tokens, e.output_tokens, e.scattered, e.instrumentation,
    e.tree_id IS NOT NULL AS ledgered, NOT coalesce(e.incomplete, FALSE) AS whole,
    concat_ws(' ', e.format, e.instrumentation) AS writer,
    -- What a ledger paid comes first, then what no reader doubts, then the fuller account.
    CASE WHEN e.tree_id IS NOT NULL THEN 0 WHEN e.chained THEN 1
        WHEN e.type = 'usage' AND e.cost_usd IS NULL AND e.input_tokens IS NULL THEN 5
        WHEN e.stands_in THEN 4
        WHEN e.scattered AND e.certainty IS NOT NULL THEN 3 ELSE 2 END AS standing,
    coalesce(e.cache_write_tokens, 0) > 0 AND e.cache_write_1h_tokens IS NULL AS life_unstated,
    -- A span says so where a copy would be in the tree that counts, and it would not.
    e.scattered AND e.preference IS NOT NULL AS yields,
    e.rank, e.cache_read_tokens, e.cost_usd, e.preference
FROM sourced_events e
ANTI JOIN repeated_records r ON e.event_id = r.event_id
WHERE e.type = 'usage' OR e.response_id IS NOT NULL
