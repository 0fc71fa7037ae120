-- Each attempt at a model call: the answered ones, and those whose fate is not on record.
SELECT
    event_id, run, agent_id, span_id, time_ns, model, provider, response_id, source_id, line,
    CASE WHEN error_code IS NOT NULL AND cost_usd = 0 THEN 0
        ELSE coalesce(iterations, 1) END AS calls,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cache_write_1h_tokens,
    reasoning_tokens, cost_usd, priced_usd, unknown_usd, incomplete
FROM work /* hash the right side */
WHERE type = 'usage'
UNION ALL
SELECT
    w.event_id, w.run, w.agent_id, w.span_id, w.time_ns, w.model, w.provider, NULL,
    w.source_id, w.line, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, w.held_usd, NULL
FROM work w
SEMI JOIN pending_requests p ON w.event_id = p.event_id
WHERE w.type = 'model.request'
