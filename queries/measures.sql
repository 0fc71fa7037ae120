-- What `totals` and `spend` add up over the charges, beside the money.
CAST(coalesce(sum(calls), 0) AS BIGINT) AS calls,
CAST(coalesce(sum(input_tokens), 0) AS BIGINT) AS input_tokens,
CAST(coalesce(sum(output_tokens), 0) AS BIGINT) AS output_tokens,
CAST(coalesce(sum(cache_read_tokens), 0) AS BIGINT) AS cache_read_tokens,
CAST(coalesce(sum(cache_write_tokens), 0) AS BIGINT) AS cache_write_tokens,
CAST(coalesce(sum(CASE WHEN basis = 'unpriced' THEN greatest(calls, 1) END), 0) AS BIGINT)
    AS unpriced_calls,
CAST(coalesce(sum(CASE WHEN basis = 'unknown' AND unit = 'call' THEN greatest(calls, 1) END), 0)
    AS BIGINT) AS unknown_calls,
count(CASE WHEN basis = 'unknown' AND unit = 'agent' THEN 1 END) AS unknown_cost_agents,
-- One unknown amount with no bound leaves their sum with none.
CASE WHEN count(CASE WHEN basis = 'unknown' AND unknown_max_usd IS NULL THEN 1 END) = 0
    THEN coalesce(sum(CASE WHEN basis = 'unknown' THEN unknown_max_usd END), 0) END
    AS unknown_max_usd,
count(CASE WHEN incomplete THEN 1 END) AS incomplete_calls,
CAST(coalesce(sum(CASE WHEN shared_by IS NOT NULL THEN calls END), 0) AS BIGINT) AS shared_calls,
certainty_of(bit_or(leaning(certainty)) | split_shares(shared_by, sharers), sum(usd)) AS certainty
