-- A model request goes to the backend that its agent holds, and asks for a model that it holds.
WITH requests AS (
    SELECT *, data ->> '$.endpoint' AS endpoint
    FROM own_work /* hash the right side */
    WHERE type = 'model.request'
),
answered AS (
    SELECT trace, span, min(model) AS model FROM own_work WHERE type = 'usage' GROUP BY trace, span
),
lacks AS (
    SELECT
        r.*,
        CASE WHEN NOT list_contains(r.held, 'backend:' || r.endpoint) THEN 'backend:' || r.endpoint
            -- `ungranted_model` judges the model that was charged.
            WHEN r.model <> u.model AND NOT holds(r.held, 'model:' || r.model) THEN 'model:' || r.model
        END AS lacking
    FROM requests r
    LEFT JOIN answered u ON r.trace = u.trace AND r.span = u.span
)
SELECT
    trace_id, span_id, file, line,
    CASE WHEN held IS NULL OR contains(lacking, '[redacted:') THEN 'unsupported'
        WHEN lacking IS NULL THEN 'passed' ELSE 'violation' END AS severity,
    named(author) || ' made a model request without the grant ' || lacking AS message
FROM lacks
