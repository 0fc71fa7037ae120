-- Each call that came after a pause longer than the cache's life, and what it paid for tokens that
-- the cache had held. A context that shrank was rewritten, and did not just expire.
WITH missed AS (
    SELECT
        c.*, s.idle_sec, s.cache_life_sec, s.n_writes, s.last_cached - s.n_reads AS tokens,
        least(s.last_cached - s.n_reads, s.n_writes) AS n_written, p.cache_write_usd, p.input_rate,
        p.discount
    FROM charges c
    JOIN call_steps s ON c.event_id = s.event_id AND c.unit = 'call'
    JOIN charge_splits p ON c.event_id = p.event_id
    WHERE s.idle_sec > s.cache_life_sec AND s.n_reads < s.last_cached
        AND c.input_tokens >= s.last_cached
),
priced AS (
    SELECT
        *,
        CAST(CAST(cache_write_usd AS DOUBLE) * n_written / greatest(n_writes, 1) AS DECIMAL(18, 9))
            AS written_usd,
        -- Some providers charge for no write, and take the lost tokens as fresh input.
        rounded_up(at_rate(tokens - n_written, input_rate)) AS fresh_usd
    FROM missed
)
SELECT
    a.agent, a.title, c.written_usd + discounted(c.fresh_usd, c.discount) AS usd,
    coalesce(c.price_certainty, 'exact') AS certainty, c.calls, c.tokens, c.idle_sec,
    c.cache_life_sec, utc(c.time_ns) AS time, a.trace_id, a.tree_id, c.file, c.line, a.agent_id
FROM priced c
JOIN all_lineage a ON c.agent_id = a.agent_id
WHERE c.written_usd + c.fresh_usd > 0
ORDER BY 3 DESC, c.time_ns, c.event_id
