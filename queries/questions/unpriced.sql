-- The models that have calls with no price.
SELECT
    model, provider, CAST(sum(greatest(calls, 1)) AS BIGINT) AS calls,
    CAST(sum(input_tokens) AS BIGINT) AS input_tokens,
    CAST(sum(output_tokens) AS BIGINT) AS output_tokens, speed
FROM charges
WHERE basis = 'unpriced'
GROUP BY model, provider, speed
ORDER BY 3 DESC, model, provider, speed
