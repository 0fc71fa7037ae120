-- Two records with one trace, span, type, sequence and time say the same.
WITH pairs AS (
    SELECT d.event_id, d.conflict, k.file AS kept_file, k.line AS kept_line, k.data AS kept_data,
        k.grants AS kept_grants, k.guards AS kept_guards, k.sequence AS kept_sequence,
        k.chained AS kept_chained, k.time_ns AS kept_ns, k.span_id AS kept_span
    FROM duplicates d
    JOIN sourced_events k ON d.kept_id = k.event_id
)
SELECT
    e.trace_id, e.span_id, e.file, e.line,
    CASE WHEN p.conflict THEN 'violation'
        WHEN e.chained AND p.kept_chained AND e.span_id = p.kept_span
            AND e.sequence = p.kept_sequence AND e.time_ns = p.kept_ns AND (
                e.grants IS DISTINCT FROM p.kept_grants OR e.guards IS DISTINCT FROM p.kept_guards
                OR (e.data ->> '$.tool') IS DISTINCT FROM (p.kept_data ->> '$.tool')
                OR (e.data ->> '$.resource') IS DISTINCT FROM (p.kept_data ->> '$.resource')
                OR (e.data ->> '$.executed') IS DISTINCT FROM (p.kept_data ->> '$.executed')
                OR (e.data ->> '$.decision') IS DISTINCT FROM (p.kept_data ->> '$.decision')
            ) THEN 'violation'
        ELSE 'passed' END AS severity,
    'this record has the identity of ' || p.kept_file || ':' || CAST(p.kept_line AS VARCHAR)
        || ', and differs from it' AS message
FROM sourced_events e
LEFT JOIN pairs p ON e.event_id = p.event_id
