-- Each agent's first call on a model, if it took 25,000 tokens or more, and what that input cost.
SELECT
    a.agent, a.title,
    CAST(p.input_usd + p.cache_read_usd + p.cache_write_usd AS DECIMAL(21, 9)) AS usd,
    coalesce(c.price_certainty, 'exact') AS certainty, c.calls, c.input_tokens AS tokens,
    a.trace_id, a.tree_id, c.file, c.line, a.agent_id
FROM charges c
JOIN call_steps s ON c.event_id = s.event_id AND c.unit = 'call'
JOIN charge_splits p ON c.event_id = p.event_id
JOIN all_lineage a ON c.agent_id = a.agent_id
WHERE s.last_input IS NULL AND c.input_tokens >= 25000 AND c.usd > p.output_usd + p.requests_usd
ORDER BY 3 DESC, c.time_ns, c.event_id
