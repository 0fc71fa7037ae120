-- view. The charges that can be set against a price. `repriced_charges` is `priced_calls` over these.
SELECT
    event_id, time_ns, model, provider, calls, input_tokens, output_tokens, cache_read_tokens,
    cache_write_tokens, cache_write_1h_tokens, usd AS charged_usd
FROM all_charges
WHERE unit <> 'agent' AND input_tokens IS NOT NULL AND output_tokens IS NOT NULL
