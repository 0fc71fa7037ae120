-- Each agent whose context grew by half or more, and what it cost to read the added part again.
WITH carried AS (
    -- A prompt is what the cache gives, then what is written to it, then fresh input. What was
    -- written again is in `cache_misses`.
    SELECT
        c.agent_id, c.event_id, c.file, c.line, c.input_tokens, c.price_certainty, s.least_input,
        p.input_rate, p.cache_read_rate, p.discount,
        greatest(0, least(s.last_input, s.n_reads) - s.least_input) AS n_cached,
        greatest(
            0, least(s.last_input, c.input_tokens) - greatest(s.least_input, s.n_reads + s.n_writes)
        ) AS n_fresh
    FROM charges c
    JOIN call_steps s ON c.event_id = s.event_id AND c.unit = 'call'
    JOIN charge_splits p ON c.event_id = p.event_id
    WHERE s.last_input IS NOT NULL
),
priced AS (
    SELECT
        *, rounded_up(at_rate(n_cached, cache_read_rate) + at_rate(n_fresh, input_rate)) AS list_usd,
        row_number() OVER (PARTITION BY agent_id ORDER BY input_tokens DESC, event_id) = 1 AS is_peak
    FROM carried
    WHERE n_cached + n_fresh > 0
),
grown AS (
    SELECT
        agent_id, sum(discounted(list_usd, discount)) AS usd, count(*) AS calls,
        bit_or(leaning(price_certainty)) AS flags,
        min(CASE WHEN is_peak THEN least_input END) AS from_tokens, max(input_tokens) AS to_tokens,
        min(CASE WHEN is_peak THEN file END) AS file, min(CASE WHEN is_peak THEN line END) AS line
    FROM priced
    GROUP BY agent_id
)
SELECT
    a.agent, a.title, g.usd, certainty_of(g.flags, g.usd) AS certainty, g.calls, g.from_tokens,
    g.to_tokens, a.trace_id, a.tree_id, g.file, g.line, a.agent_id
FROM grown g
JOIN all_lineage a ON g.agent_id = a.agent_id
WHERE g.usd > 0 AND 2 * g.to_tokens >= 3 * g.from_tokens
ORDER BY g.usd DESC, a.trace_id, a.span_id, a.agent_id
