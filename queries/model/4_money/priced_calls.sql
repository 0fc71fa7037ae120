-- view. Those calls, each with its price at its own time, rounded up to a nano-dollar as the ledger does.
WITH counted AS (
    SELECT
        c.*,
        CAST(greatest(
            0, c.input_tokens - coalesce(c.cache_read_tokens, 0) - coalesce(c.cache_write_tokens, 0)
        ) AS DECIMAL(13, 0)) AS plain,
        CAST(coalesce(c.cache_read_tokens, 0) AS DECIMAL(13, 0)) AS reads,
        CAST(greatest(
            0, coalesce(c.cache_write_tokens, 0) - coalesce(c.cache_write_1h_tokens, 0)
        ) AS DECIMAL(13, 0)) AS writes,
        CAST(coalesce(c.cache_write_1h_tokens, 0) AS DECIMAL(13, 0)) AS long_writes,
        c.time_ns // 1000000000 % 86400 AS second_of_day
    FROM unstated_calls c
)
SELECT
    c.* EXCLUDE (plain, reads, writes, long_writes, second_of_day),
    r.source AS price_source,
    try_cast(CAST(ceil(
        (c.plain * r.input + c.reads * r.cache_read + c.writes * r.cache_write
            + c.long_writes * r.cache_write_1h + CAST(c.output_tokens AS DECIMAL(13, 0)) * r.output
        ) * 1000
    ) AS DECIMAL(27, 0)) * 0.000000001 + c.calls * r.per_call_usd AS DECIMAL(18, 9)) AS price_usd
FROM counted c
LEFT JOIN rates r
    ON c.model = r.model AND coalesce(c.provider, '') = r.provider
        AND c.input_tokens >= r.from_tokens AND c.input_tokens < r.until_tokens
        AND coalesce(
            c.time_ns >= r.from_ns AND c.time_ns < r.until_ns
                AND c.second_of_day >= r.from_second AND c.second_of_day < r.until_second,
            r.timeless
        )
