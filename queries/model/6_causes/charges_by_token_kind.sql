-- view. The charges again, each cut into a row for each kind of token that it paid for.
-- One that cannot be split is `stated`, and one with no amount has no kind.
WITH parts AS (
    SELECT event_id, 'input' AS kind, input_usd AS usd FROM charge_splits
    UNION ALL SELECT event_id, 'cache_read', cache_read_usd FROM charge_splits
    UNION ALL SELECT event_id, 'cache_write', cache_write_usd FROM charge_splits
    UNION ALL SELECT event_id, 'output', output_usd FROM charge_splits
    UNION ALL SELECT event_id, 'requests', requests_usd FROM charge_splits WHERE requests_usd > 0
),
cut AS (
    SELECT
        c.*, p.kind, p.usd AS part_usd,
        CASE p.kind
            WHEN 'input' THEN c.input_tokens
                - coalesce(c.cache_read_tokens, 0) - coalesce(c.cache_write_tokens, 0)
            WHEN 'cache_read' THEN c.cache_read_tokens
            WHEN 'cache_write' THEN c.cache_write_tokens
            WHEN 'output' THEN c.output_tokens
        END AS n
    FROM all_charges c
    LEFT JOIN parts p ON c.event_id = p.event_id AND c.unit <> 'agent'
)
SELECT
    * EXCLUDE (
        kind, part_usd, n, usd, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens
    ),
    coalesce(kind, CASE WHEN usd IS NOT NULL THEN 'stated' END) AS token_kind,
    CAST(coalesce(part_usd, usd) AS DECIMAL(18, 9)) AS usd,
    CASE WHEN kind IS NULL THEN input_tokens WHEN kind <> 'output' THEN n END AS input_tokens,
    CASE WHEN kind IS NULL OR kind = 'output' THEN output_tokens END AS output_tokens,
    CASE WHEN kind IS NULL OR kind = 'cache_read' THEN cache_read_tokens END AS cache_read_tokens,
    CASE WHEN kind IS NULL OR kind = 'cache_write' THEN cache_write_tokens END AS cache_write_tokens
FROM cut
WHERE kind IS NULL OR n <> 0 OR part_usd <> 0 OR (kind = 'input' AND input_tokens = 0)
