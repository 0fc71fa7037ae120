-- What each tree spent in the time range, with its title.
WITH spent AS (
    SELECT
        trace_id, tree_id,
        $spent
    FROM charges
    GROUP BY trace_id, tree_id
)
SELECT
    t.title, t.name, s.usd, s.certainty, s.calls, t.project, utc(t.start_ns) AS started, t.trace_id,
    t.tree_id, t.file, t.line
FROM spent s
JOIN all_trees t ON s.trace_id IS NOT DISTINCT FROM t.trace_id AND s.tree_id = t.tree_id
ORDER BY s.usd DESC NULLS LAST, t.trace_id, t.tree_id
