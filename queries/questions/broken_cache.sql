-- Each call that wrote half its input again while the cache still held it.
SELECT
    a.agent, a.title, m.usd, coalesce(c.price_certainty, 'exact') AS certainty, c.calls, m.tokens,
    a.trace_id, a.tree_id, c.file, c.line, a.agent_id
FROM charges c
JOIN cache_misses m ON c.event_id = m.event_id AND c.unit = 'call'
JOIN all_lineage a ON c.agent_id = a.agent_id
WHERE m.idle_sec <= m.cache_life_sec AND 2 * m.n_written >= c.input_tokens AND m.usd > 0
ORDER BY m.usd DESC, c.time_ns, c.event_id
