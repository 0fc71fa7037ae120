-- The calls with no cost stated on them or on their turn. A turn with no call on record stands in
-- for its calls.
SELECT
    c.event_id, c.agent_id, c.span_id, c.time_ns, c.model, c.provider, c.response_id, c.source_id,
    c.line, c.calls, c.input_tokens, c.output_tokens, c.cache_read_tokens, c.cache_write_tokens,
    c.cache_write_1h_tokens, c.reasoning_tokens, c.priced_usd, c.unknown_usd, c.incomplete
FROM calls c
ANTI JOIN runs t ON c.run = t.run AND t.kind = 'turn' AND t.cost_usd IS NOT NULL
WHERE c.cost_usd IS NULL
UNION ALL
SELECT
    t.final_id, t.agent_id, t.span_id, t.end_ns, t.model, NULL, NULL, t.source_id, t.line,
    coalesce(t.iterations, 1), t.input_tokens, t.output_tokens, NULL, NULL, NULL, NULL, NULL, NULL,
    NULL
FROM runs t
ANTI JOIN calls c ON t.run = c.run
WHERE t.kind = 'turn' AND t.cost_usd IS NULL AND (t.iterations > 0 OR t.input_tokens > 0)
