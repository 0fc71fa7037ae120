-- One row for each tree, with its limits where it records them.
WITH totals AS (
    SELECT
        trace_id, tree_id,
        min(CASE WHEN kind <> 'dispatch' AND parent_id IS NULL THEN agent_id END) AS any_root_id,
        min(CASE WHEN kind = 'tree' THEN agent_id END) AS ledger_id,
        min(agent_id) AS first_id,
        min(start_ns) AS start_ns, max(coalesce(end_ns, start_ns)) AS end_ns,
        count(CASE WHEN kind = 'dispatch' THEN 1 END) AS dispatches, max(depth) AS depth,
        sum(own_usd) AS usd, sum(own_left_out) AS left_out, sum(calls) AS calls,
        bit_or(CASE WHEN parent_id IS NULL THEN leaning(subtree_certainty) END) AS flags
    FROM all_agents
    GROUP BY trace_id, tree_id
),
limits AS (
    SELECT
        event_id,
        texts_in(data, 'maxTotalUSD maxChildUSD maxTotalIterations maxChildIterations maxDepth maxFanOut maxConcurrency maxDurationSec perCall')
            AS said
    FROM all_events
    WHERE type = 'tree.start'
)
SELECT
    t.trace_id, t.tree_id,
    coalesce(t.ledger_id, t.any_root_id) AS root_id,
    CASE WHEN t.any_root_id IS NOT NULL THEN a.agent END AS name,
    CASE WHEN t.any_root_id IS NOT NULL THEN a.outcome END AS outcome,
    a.span_id, t.start_ns, t.end_ns, t.dispatches, t.depth, CAST(t.calls AS BIGINT) AS calls,
    CAST(CASE WHEN t.left_out > 0 THEN nullif(t.usd, 0) ELSE t.usd END AS DECIMAL(28, 9)) AS usd,
    CAST(t.left_out AS BIGINT) AS left_out,
    a.project, a.principal, a.labels,
    try_cast(l.said.maxTotalUSD AS DECIMAL(28, 9)) AS max_total_usd,
    try_cast(l.said.maxChildUSD AS DECIMAL(28, 9)) AS max_child_usd,
    try_cast(l.said.maxTotalIterations AS BIGINT) AS max_total_iterations,
    try_cast(l.said.maxChildIterations AS BIGINT) AS max_child_iterations,
    try_cast(l.said.maxDepth AS BIGINT) AS max_depth,
    try_cast(l.said.maxFanOut AS BIGINT) AS max_fan_out,
    try_cast(l.said.maxConcurrency AS BIGINT) AS max_concurrency,
    try_cast(l.said.maxDurationSec AS DOUBLE) AS max_duration_sec,
    coalesce(l.said.perCall = 'true', FALSE) AS per_call,
    a.file, a.line, certainty_of(t.flags, t.usd) AS certainty,
    CASE WHEN t.any_root_id IS NOT NULL THEN a.title END AS title
FROM totals t
JOIN all_agents a ON coalesce(t.ledger_id, t.any_root_id, t.first_id) = a.agent_id
LEFT JOIN limits l ON a.start_id = l.event_id
