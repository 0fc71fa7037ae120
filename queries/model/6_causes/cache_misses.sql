-- view. Each call that paid in full for tokens that the cache had held, and what it paid for them.
-- A context that shrank is a new one, and no miss.
WITH missed AS (
    SELECT
        c.event_id, s.idle_sec, s.cache_life_sec, s.n_writes, s.last_cached - s.n_reads AS tokens,
        least(s.last_cached - s.n_reads, s.n_writes) AS n_written, p.cache_write_usd, p.input_rate,
        p.discount
    FROM all_charges c
    JOIN call_steps s ON c.event_id = s.event_id AND c.unit = 'call'
    JOIN charge_splits p ON c.event_id = p.event_id
    WHERE s.n_reads < s.last_cached AND c.input_tokens >= s.last_cached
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
    event_id, idle_sec, cache_life_sec, tokens, n_written,
    CAST(written_usd + discounted(fresh_usd, discount) AS DECIMAL(19, 9)) AS usd
FROM priced
