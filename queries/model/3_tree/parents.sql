-- Each agent's parent agent, through any span between them. A tree has a ledger of its own, so
-- it is always a root.
WITH direct AS (
    SELECT
        r.run AS agent_id, r.trace, r.parent, r.task,
        r.kind <> 'tree' AND coalesce(r.parent_run_id, r.parent, r.tree_id) IS NOT NULL AS has_parent,
        CASE WHEN r.kind <> 'tree' THEN coalesce(a.agent_id, b.agent_id) END AS parent_id
    FROM runs r
    LEFT JOIN runs a ON r.trace = a.trace AND r.parent_run_id = a.run_key
    LEFT JOIN runs b ON r.trace = b.trace AND r.parent = b.span
    WHERE r.run = r.agent_id
),
through_calls AS (
    SELECT w.trace, w.span, min(w.agent_id) AS agent_id
    FROM work w /* hash the right side */
    SEMI JOIN spawning_records s ON w.event_id = s.event_id
    GROUP BY w.trace, w.span
)
SELECT
    d.agent_id, d.task, d.has_parent,
    CASE WHEN d.has_parent THEN coalesce(d.parent_id, c.agent_id) END AS parent_id
FROM direct d
LEFT JOIN through_calls c ON d.trace = c.trace AND d.parent = c.span
