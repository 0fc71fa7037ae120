-- Each child that started, with what its start record says and its tree's limits.
SELECT
    a.*, e.tree_id IS NOT NULL AS ledgered, e.depth AS stated_depth, e.task AS own_task, e.data,
    try_cast(e.data ->> '$.allowanceUSD' AS DECIMAL(28, 9)) AS allowance_usd,
    try_cast(e.data ->> '$.allowanceIterations' AS BIGINT) AS allowance_iterations,
    t.max_child_usd, t.max_child_iterations, t.max_fan_out, t.max_concurrency, t.per_call,
    t.root_id, t.max_depth
FROM all_agents a
JOIN marks e ON a.start_id = e.event_id
JOIN all_trees t ON a.trace_id IS NOT DISTINCT FROM t.trace_id AND a.tree_id = t.tree_id
WHERE a.kind = 'dispatch'
