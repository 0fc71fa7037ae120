-- Every agent in its place, before any money is counted.
WITH rooted AS (
    SELECT
        r.*,
        CASE WHEN d.agent_id IS NOT NULL THEN p.parent_id END AS parent_id,
        p.has_parent AND p.parent_id IS NULL AS parent_missing,
        d.agent_id IS NULL AS in_cycle,
        coalesce(d.task, r.task) AS own_task,
        -- An orphan's depth is what it says it is.
        coalesce(d.steps, 0)
            + CASE WHEN t.kind = 'dispatch' THEN coalesce(t.depth, 1) ELSE 0 END AS true_depth,
        -- Orphans of one missing parent are one tree.
        coalesce(
            t.tree_id, CASE WHEN t.kind = 'dispatch' THEN t.parent END, t.run_id, t.span_id,
            'untraced-' || CAST(coalesce(t.start_ns // 1000000, t.run) AS VARCHAR)
        ) AS tree,
        t.project AS root_project, t.principal AS root_principal, t.labels AS root_labels
    FROM runs r
    JOIN parents p ON r.run = p.agent_id
    LEFT JOIN descent d ON r.run = d.agent_id
    JOIN runs t ON coalesce(d.root_id, r.run) = t.run
),
owners AS (
    SELECT trace, tree_id, min(project) AS project, min(principal) AS principal, min(labels) AS labels
    FROM runs
    WHERE kind = 'tree'
    GROUP BY trace, tree_id
)
SELECT
    a.run AS agent_id,
    a.parent_id,
    nullif(a.trace, '') AS trace_id,
    a.span_id,
    p.span_id AS parent_span_id,
    a.run_id,
    a.tree AS tree_id,
    a.kind,
    a.agent,
    a.true_depth AS depth,
    a.outcome,
    a.code,
    a.reason,
    a.parent_missing,
    a.in_cycle,
    a.start_ns,
    a.end_ns,
    a.own_task AS task,
    a.definition,
    coalesce(o.project, a.root_project, a.project, s.project) AS project,
    coalesce(o.principal, a.root_principal, s.principal) AS principal,
    coalesce(nullif(o.labels, '{}'), nullif(a.root_labels, '{}'), s.labels) AS labels,
    a.cost_usd AS stated_usd,
    a.unknown_usd AS stated_unknown_usd,
    a.iterations AS stated_iterations,
    a.start_id,
    a.final_id,
    s.format,
    s.file,
    a.line,
    coalesce(a.title, w.title) AS title
FROM rooted a
LEFT JOIN runs p ON a.parent_id = p.run
LEFT JOIN owners o ON a.trace = o.trace AND a.tree = o.tree_id
JOIN sources s ON a.source_id = s.source_id
LEFT JOIN (SELECT twin_id, min(title) AS title FROM twins GROUP BY twin_id) w ON a.run = w.twin_id
ANTI JOIN twins x ON a.run = x.agent_id
