-- Each call after a pause longer than the cache's life, and what it paid for the tokens lost.
SELECT
    a.agent, a.title, m.usd, coalesce(c.price_certainty, 'exact') AS certainty, c.calls, m.tokens,
    m.idle_sec, m.cache_life_sec, a.trace_id, a.tree_id, c.file, c.line, a.agent_id
FROM charges c
JOIN cache_misses m ON c.event_id = m.event_id AND c.unit = 'call'
JOIN all_lineage a ON c.agent_id = a.agent_id
WHERE m.idle_sec > m.cache_life_sec AND m.usd > 0
ORDER BY m.usd DESC, c.time_ns, c.event_id
