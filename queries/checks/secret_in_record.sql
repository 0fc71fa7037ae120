-- No record holds a secret of the built-in kinds. Only streams promise to redact them.
SELECT
    trace_id, span_id, file, line,
    CASE WHEN secrets IS NULL THEN 'passed' WHEN chained THEN 'violation'
        ELSE 'warning' END AS severity,
    'this line holds what looks like a secret: ' || secrets AS message
FROM sourced_events
