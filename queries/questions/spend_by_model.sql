-- What each model cost.
SELECT
    model,
    $spent
FROM charges
GROUP BY model
ORDER BY 2 DESC NULLS LAST, model NULLS LAST
