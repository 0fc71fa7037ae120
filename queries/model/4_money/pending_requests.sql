-- The last request on each span whose fate is not on record.
WITH answers AS (
    SELECT trace, span
    FROM placed
    -- Only a refusal, or the server's own 500 or 503, says that the model did no work.
    WHERE type = 'usage' OR (type = 'error' AND status_code IN (
        301, 302, 307, 308, 400, 401, 402, 403, 404, 405, 409, 410, 411, 413, 414, 415, 421, 422,
        429, 431, 500, 501, 503, 529
    ))
)
SELECT max(p.event_id) AS event_id
FROM placed p
ANTI JOIN answers a ON p.trace = a.trace AND p.span = a.span
WHERE p.type = 'model.request'
GROUP BY p.trace, p.span
