-- The trees that began in the time range, dearest first.
SELECT
    name, usd, left_out, dispatches, calls, outcome, project, principal, utc(start_ns) AS started,
    trace_id, tree_id, certainty, title
FROM trees
ORDER BY usd DESC NULLS LAST, trace_id, tree_id
