-- How far each tree or agent had got at each step, by the measure of each limit in `policy_limits`.
-- `holder_id` is the agent that the limit is on, or the first of the tree. `unsure`: it may be more.
WITH members AS (
    SELECT *, min(agent_id) OVER (PARTITION BY trace_id, tree_id) AS first_id FROM all_lineage
),
children AS (
    SELECT * FROM members WHERE kind = 'dispatch' AND start_id IS NOT NULL
),
spending AS (
    SELECT
        c.agent_id, m.first_id, m.kind, c.span_id, c.time_ns, c.file, c.line, c.output_tokens,
        c.unit, leaning(c.certainty) % 2 = 1 AS unsure, c.calls IS NULL AS uncounted,
        sum(coalesce(c.usd, 0)) OVER in_tree AS tree_usd, sum(c.calls) OVER in_tree AS tree_calls,
        sum(coalesce(c.usd, 0)) OVER in_agent AS own_usd, sum(c.calls) OVER in_agent AS own_calls
    FROM all_charges c
    JOIN members m ON c.agent_id = m.agent_id
    -- A retry is no new iteration.
    WHERE c.usd IS DISTINCT FROM 0 OR c.input_tokens IS NOT NULL
    WINDOW
        in_tree AS (
            PARTITION BY m.first_id ORDER BY c.time_ns NULLS LAST, c.event_id ROWS UNBOUNDED PRECEDING
        ),
        in_agent AS (
            PARTITION BY c.agent_id ORDER BY c.time_ns NULLS LAST, c.event_id ROWS UNBOUNDED PRECEDING
        )
),
steps AS (
    SELECT
        l.name, u.span_id, u.time_ns, u.file, u.line,
        CASE WHEN l.name LIKE 'max_total%' THEN u.first_id ELSE u.agent_id END AS holder_id,
        CAST(CASE l.name WHEN 'max_total_usd' THEN u.tree_usd WHEN 'max_child_usd' THEN u.own_usd
            WHEN 'max_total_iterations' THEN u.tree_calls WHEN 'max_child_iterations' THEN u.own_calls
            ELSE u.output_tokens END AS DECIMAL(28, 9)) AS reached,
        CASE WHEN l.name LIKE '%usd' THEN u.unsure WHEN l.name LIKE '%iterations' THEN u.uncounted
            ELSE u.output_tokens IS NULL END AS unsure
    FROM spending u
    CROSS JOIN policy_limits l
    WHERE l.name LIKE 'max_total%' OR (l.name LIKE 'max_child%' AND u.kind = 'dispatch')
        OR (l.name = 'max_output_tokens' AND u.unit = 'call')
    UNION ALL
    SELECT 'max_depth', span_id, start_ns, file, line, agent_id, depth, parent_missing FROM children
    UNION ALL
    SELECT
        'max_fan_out', span_id, start_ns, file, line, coalesce(parent_id, agent_id),
        row_number() OVER (PARTITION BY coalesce(parent_id, agent_id) ORDER BY start_ns, agent_id),
        parent_id IS NULL
    FROM children
    UNION ALL
    SELECT
        l.name, c.span_id, c.start_ns, c.file, c.line, c.first_id,
        CASE WHEN NOT r.after_endless THEN r.running END, r.after_endless AND r.running > l.cap
    FROM children c
    JOIN running_children r ON c.agent_id = r.agent_id
    JOIN policy_limits l ON l.name = 'max_concurrency'
    UNION ALL
    SELECT
        l.name, t.span_id, t.start_ns + CAST(l.cap * 1000000000 AS BIGINT), t.file, t.line,
        m.agent_id, (t.end_ns - t.start_ns) // 1000000 * 0.001, t.start_ns IS NULL
    FROM all_trees t
    JOIN members m
        ON t.trace_id IS NOT DISTINCT FROM m.trace_id AND t.tree_id = m.tree_id
            AND m.agent_id = m.first_id
    JOIN policy_limits l ON l.name = 'max_duration_sec'
)
SELECT s.*, l.cap FROM steps s JOIN policy_limits l ON s.name = l.name
