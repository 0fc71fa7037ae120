-- The three rules for a model call: its own stated cost, its turn's, or its price.
WITH priced AS (
    -- With no rate at hand, the price that `convert` put on a span counts, with its doubts.
    SELECT
        c.* EXCLUDE (list_usd, price_certainty, price_advice),
        coalesce(c.price_usd, c.priced_usd) AS usd, coalesce(c.list_usd, d.list_usd) AS list_usd,
        coalesce(c.price_certainty, d.price_certainty) AS price_certainty,
        coalesce(c.price_advice, d.price_advice) AS price_advice
    FROM priced_calls c
    LEFT JOIN billing_details d
        ON CASE WHEN c.price_usd IS NULL AND c.priced_usd IS NOT NULL THEN c.event_id END = d.event_id
),
turn_calls AS (
    SELECT
        c.run,
        sum(c.cost_usd) AS stated_usd,
        count(*) - count(c.cost_usd) AS covered,
        min(c.model) AS model,
        min(c.provider) AS provider,
        sum(CASE WHEN c.cost_usd IS NULL THEN c.calls END) AS calls,
        sum(CASE WHEN c.cost_usd IS NULL THEN c.input_tokens END) AS input_tokens,
        sum(CASE WHEN c.cost_usd IS NULL THEN c.output_tokens END) AS output_tokens,
        sum(CASE WHEN c.cost_usd IS NULL THEN c.cache_read_tokens END) AS cache_read_tokens,
        sum(CASE WHEN c.cost_usd IS NULL THEN c.cache_write_tokens END) AS cache_write_tokens,
        sum(CASE WHEN c.cost_usd IS NULL THEN c.cache_write_1h_tokens END) AS cache_write_1h_tokens,
        sum(CASE WHEN c.cost_usd IS NULL THEN c.reasoning_tokens END) AS reasoning_tokens
    FROM calls c
    SEMI JOIN runs t ON c.run = t.run AND t.kind = 'turn' AND t.cost_usd IS NOT NULL
    GROUP BY c.run
)
SELECT
    event_id, agent_id, span_id, time_ns, 'call' AS unit, 'stated' AS basis, cost_usd AS usd,
    CAST(NULL AS DECIMAL(18, 9)) AS unknown_max_usd, CAST(calls AS BIGINT) AS calls, model,
    provider, response_id, CAST(NULL AS VARCHAR) AS price_source, input_tokens, output_tokens,
    cache_read_tokens, cache_write_tokens, incomplete, source_id, line, cache_write_1h_tokens,
    reasoning_tokens, d.list_usd, d.price_certainty, d.price_advice
FROM calls
-- What our ledger states is its own price, so it has the doubts of one.
LEFT JOIN billing_details d USING (event_id)
WHERE cost_usd IS NOT NULL
UNION ALL
SELECT
    t.final_id, t.agent_id, t.span_id, t.end_ns, 'turn', 'stated',
    CAST(greatest(0, t.cost_usd - coalesce(c.stated_usd, 0)) AS DECIMAL(18, 9)), NULL,
    CAST(coalesce(c.calls, t.iterations, 0) AS BIGINT), coalesce(t.model, c.model), c.provider,
    NULL, NULL,
    CAST(coalesce(c.input_tokens, t.input_tokens) AS BIGINT),
    CAST(coalesce(c.output_tokens, t.output_tokens) AS BIGINT),
    CAST(c.cache_read_tokens AS BIGINT), CAST(c.cache_write_tokens AS BIGINT), NULL,
    t.source_id, t.line, CAST(c.cache_write_1h_tokens AS BIGINT),
    CAST(c.reasoning_tokens AS BIGINT), NULL, NULL, NULL
FROM runs t
LEFT JOIN turn_calls c ON t.run = c.run
WHERE t.kind = 'turn' AND t.cost_usd IS NOT NULL AND (c.run IS NULL OR c.covered > 0)
UNION ALL
SELECT
    event_id, agent_id, span_id, time_ns, 'call',
    CASE WHEN usd IS NOT NULL THEN 'priced'
        WHEN input_tokens IS NULL OR output_tokens IS NULL THEN 'unknown' ELSE 'unpriced' END,
    usd, CASE WHEN usd IS NULL THEN unknown_usd END, calls, model, provider, response_id,
    price_source, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, incomplete,
    source_id, line, cache_write_1h_tokens, reasoning_tokens, list_usd, price_certainty, price_advice
FROM priced
