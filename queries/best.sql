-- The order in which copies of a call are preferred, over the columns of `candidates`.
standing, output_tokens DESC NULLS LAST, cache_read_tokens DESC NULLS LAST,
life_unstated AND cost_usd IS NULL, yields, cost_usd IS NULL, rank,
response_id IS NULL, coalesce(preference, 0), time_ns NULLS LAST, trace_id NULLS LAST, span_id
