-- The lines that should have a `prev`, and do not name the line just above. The rest need no sorting.
SELECT l.source_id, l.line
FROM chained_lines l /* hash the right side */
ANTI JOIN chained_lines b ON l.source_id = b.source_id AND l.line = b.line + 1 AND l.prev = b.line_hash
WHERE l.readable AND (l.prev IS NOT NULL OR l.tree_id IS NOT NULL)
    AND (l.line > 1 OR l.prev IS DISTINCT FROM '')
