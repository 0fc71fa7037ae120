-- Each line's `prev` is the hash of the line before it.
WITH linked AS (
    SELECT
        *, lag(line_hash) OVER in_order AS before, lag(line) OVER in_order AS line_before,
        lag(prev) OVER in_order IS NOT NULL AS chained_before
    FROM chained_lines
    WHERE source_id IN (SELECT source_id FROM unlinked_lines)
    WINDOW in_order AS (PARTITION BY source_id ORDER BY line)
),
loose AS (
    SELECT l.*
    FROM linked l
    SEMI JOIN unlinked_lines u ON l.source_id = u.source_id AND l.line = u.line
    WHERE l.readable AND l.prev IS DISTINCT FROM coalesce(l.before, '')
),
continued AS (
    -- A stream that was cut into several files goes on from a line of another.
    SELECT DISTINCT l.line_hash
    FROM chained_lines l
    SEMI JOIN loose b ON l.line_hash = b.prev AND b.line_before IS NULL
),
judged AS (
    SELECT
        b.trace_id, b.span_id, b.source_id, b.line,
        CASE WHEN b.prev IS NULL AND (b.tree_id IS NULL OR NOT b.chained_before) THEN 'unsupported'
            WHEN b.line_before IS NULL AND c.line_hash IS NOT NULL THEN 'passed'
            WHEN $days_skipped AND b.line - coalesce(b.line_before, 0) > 1 THEN 'unsupported'
            WHEN b.prev = '' THEN 'warning' ELSE 'violation' END AS severity,
        CASE WHEN b.prev IS NULL THEN 'this line has lost its prev'
            WHEN b.prev = '' THEN 'a new chain begins here, as when two files are joined'
            WHEN b.line_before IS NULL THEN 'the lines before this one are missing'
            ELSE 'the line before this one was changed or removed, or this one was put in' END AS message
    FROM loose b
    LEFT JOIN continued c ON b.prev = c.line_hash
)
SELECT j.trace_id, j.span_id, s.file, j.line, j.severity, j.message
FROM judged j
JOIN sources s ON j.source_id = s.source_id
UNION ALL
SELECT
    l.trace_id, l.span_id, NULL, l.line, CASE WHEN l.prev IS NULL THEN 'unsupported' ELSE 'passed' END,
    NULL
FROM chained_lines l /* hash the right side */
ANTI JOIN loose b ON l.source_id = b.source_id AND l.line = b.line
WHERE l.readable
UNION ALL
SELECT trace_id, span_id, NULL, line, 'unsupported', NULL FROM sourced_events WHERE NOT chained
