-- Why amounts are not exact, or what to know of them: each advice, with the charges that it is about.
WITH advised AS (
    SELECT advice, certainty, usd, calls, file, doubt FROM charges WHERE advice IS NOT NULL
    UNION ALL
    SELECT price_advice, coalesce(price_certainty, 'exact'), usd, calls, file, NULL
    FROM charges
    WHERE price_advice IS NOT NULL
)
SELECT
    advice, certainty_of(bit_or(leaning(certainty)), sum(usd)) AS certainty, count(*) AS charges,
    CAST(sum(calls) AS BIGINT) AS calls, sum(usd) AS usd, min(file) AS first_file,
    min(doubt) AS doubt
FROM advised
GROUP BY advice
ORDER BY 5 DESC NULLS FIRST, advice
