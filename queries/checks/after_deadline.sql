-- No child, model request or tool call starts after a deadline that binds it.
WITH own AS (
    SELECT
        a.agent_id, epoch_us(try_cast(e.data ->> '$.deadline' AS TIMESTAMPTZ)) AS deadline_us
    FROM all_lineage a
    JOIN marks e ON a.start_id = e.event_id
),
deadlines AS (
    SELECT
        a.agent_id, a.agent,
        least(
            o.deadline_us, p.deadline_us, r.deadline_us,
            CASE WHEN NOT t.per_call
                THEN t.start_ns // 1000 + try_cast(t.max_duration_sec * 1000000 AS BIGINT) END
        ) AS deadline_us
    FROM all_lineage a
    JOIN all_trees t ON a.trace_id IS NOT DISTINCT FROM t.trace_id AND a.tree_id = t.tree_id
    LEFT JOIN own o ON a.agent_id = o.agent_id
    LEFT JOIN own p ON a.parent_id = p.agent_id
    LEFT JOIN own r ON t.root_id = r.agent_id
),
starts AS (
    SELECT trace_id, span_id, file, line, agent_id, start_ns AS time_ns, 'started' AS what
    FROM started_children
    UNION ALL
    SELECT
        trace_id, span_id, file, line, agent_id, time_ns,
        CASE WHEN type = 'tool.call' THEN 'called a tool' ELSE 'asked a model' END
    FROM work /* hash the right side */
    WHERE type = 'model.request' OR (type = 'tool.call' AND coalesce(policy, 'allowed') = 'allowed')
)
SELECT
    s.trace_id, s.span_id, s.file, s.line,
    -- Deadlines are read to the microsecond.
    CASE WHEN s.time_ns // 1000 - 1 > d.deadline_us THEN 'violation'
        WHEN s.time_ns IS NULL OR d.deadline_us IS NULL THEN 'unsupported'
        ELSE 'passed' END AS severity,
    named(d.agent) || ' ' || s.what || ' ' || CAST((s.time_ns // 1000 - d.deadline_us) // 1000 AS VARCHAR)
        || ' ms after its deadline' AS message
FROM starts s
JOIN deadlines d ON s.agent_id = d.agent_id
