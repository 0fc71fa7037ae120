-- view. Each line of a format that has a hash chain, and each line that could not be read.
SELECT source_id, line, line_hash, prev, trace_id, span_id, tree_id, TRUE AS readable
FROM sourced_events
WHERE chained
UNION ALL
SELECT source_id, line, line_hash, NULL, NULL, NULL, NULL, FALSE FROM read_problems WHERE skipped
