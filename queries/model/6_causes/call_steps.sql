-- Each model call beside its agent's call before on that model, whose context and cache it shares.
WITH single AS (
    SELECT
        event_id, agent_id, model, time_ns, input_tokens, output_tokens, cache_write_1h_tokens,
        coalesce(cache_read_tokens, 0) AS n_reads, coalesce(cache_write_tokens, 0) AS n_writes
    FROM all_charges
    WHERE unit = 'call' AND calls = 1 AND input_tokens > 0
)
SELECT
    event_id, n_reads, n_writes,
    min(input_tokens) OVER so_far AS least_input,
    lag(input_tokens) OVER calls AS last_input,
    lag(output_tokens) OVER calls AS last_output,
    lag(n_reads + n_writes) OVER calls AS last_cached,
    (time_ns - lag(time_ns) OVER calls) // 1000000000 AS idle_sec,
    CASE WHEN sum(cache_write_1h_tokens) OVER so_far > coalesce(cache_write_1h_tokens, 0)
        THEN 3600 ELSE 300 END AS cache_life_sec
FROM single
WINDOW calls AS (PARTITION BY agent_id, model ORDER BY time_ns, event_id),
    so_far AS (PARTITION BY agent_id, model ORDER BY time_ns, event_id ROWS UNBOUNDED PRECEDING)
