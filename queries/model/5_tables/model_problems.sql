-- What is wrong between records, rather than within one.
SELECT
    trace_id, file, line, 'parent_cycle' AS code,
    'this agent''s chain of parents is a cycle, so it is shown as a root' AS cause
FROM all_lineage
WHERE in_cycle
UNION ALL
SELECT
    e.trace_id, e.file, e.line, 'conflict',
    'this record has the identity of another and differs from it; only the dearer is counted'
FROM all_events e
SEMI JOIN duplicates d ON e.event_id = d.event_id AND d.conflict
