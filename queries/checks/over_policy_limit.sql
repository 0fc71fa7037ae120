-- No tree and no child passes a limit of the policy.
WITH ranked AS (
    SELECT
        *, max(reached) OVER held AS peak, bool_or(unsure) OVER held AS any_unsure,
        row_number() OVER (
            PARTITION BY name, holder_id
            ORDER BY coalesce(reached > cap, FALSE) DESC, time_ns NULLS LAST, reached, line
        ) AS nth,
        name LIKE 'max_total%' OR name IN ('max_concurrency', 'max_duration_sec') AS of_tree,
        -- Only money keeps its sign.
        CASE WHEN name LIKE '%usd' THEN 1 ELSE 2 END AS cut
    FROM limit_steps
    WINDOW held AS (PARTITION BY name, holder_id)
),
crossings AS (
    SELECT
        r.*, a.trace_id, CASE WHEN r.of_tree THEN coalesce(t.name, a.agent) ELSE a.agent END AS agent
    FROM ranked r
    JOIN all_lineage a ON r.holder_id = a.agent_id
    LEFT JOIN all_trees t ON a.trace_id IS NOT DISTINCT FROM t.trace_id AND a.tree_id = t.tree_id
    WHERE r.nth = 1
)
SELECT
    trace_id, span_id, file, line, agent, time_ns,
    CASE WHEN peak > cap THEN 'violation' WHEN any_unsure THEN 'unsupported' ELSE 'passed' END
        AS severity,
    CASE WHEN of_tree THEN 'the tree of ' ELSE '' END || named(agent) || ' passed its ' || name || ' of '
        || substring(dollars(cap), cut)
        || coalesce(' at ' || strftime(utc(time_ns), '%Y-%m-%d %H:%M:%S') || ' UTC', '')
        || ', and reached ' || substring(dollars(peak), cut) || ', which is '
        || substring(dollars(peak - cap), cut) || ' over' AS message
FROM crossings
