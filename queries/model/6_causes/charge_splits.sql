-- What each kind of token cost in a charge, and the rates. A stated cost is split only if its
-- tokens come to it, to the six places at which sources round. That rounding goes to the output.
SELECT
    event_id, input_usd, cache_read_usd, cache_write_usd,
    output_usd + charged_usd - price_usd AS output_usd, requests_usd,
    input_rate, cache_read_rate, discount
FROM repriced_charges
WHERE abs(charged_usd - price_usd) <= least(0.000001, output_usd)
