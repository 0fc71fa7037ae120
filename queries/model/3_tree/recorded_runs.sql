-- view. One row for each tree, dispatch and turn that has a record of its own.
WITH marked AS (
    SELECT *, type IN ('tree.final', 'subagent.final', 'final') AS closes
    FROM placed
    WHERE type IN (
        'tree.start', 'tree.final', 'subagent.start', 'subagent.final', 'turn.start', 'final'
    )
)
SELECT
    min(event_id) AS run,
    trace,
    span,
    min(parent) AS parent,
    min(run_id) AS run_id,
    min(tree_id) AS tree_id,
    min(parent_run_id) AS parent_run_id,
    CASE min(CASE WHEN type LIKE 'tree.%' THEN 1 WHEN type LIKE 'sub%' THEN 2 ELSE 3 END)
        WHEN 1 THEN 'tree' WHEN 2 THEN 'dispatch' ELSE 'turn' END AS kind,
    min(CASE WHEN NOT closes THEN event_id END) AS start_id,
    max(CASE WHEN closes THEN event_id END) AS final_id,
    min(time_ns) AS start_ns,
    max(CASE WHEN closes THEN time_ns END) AS end_ns,
    min(agent) AS agent,
    min(title) AS title,
    min(depth) AS depth,
    min(outcome) AS outcome,
    min(code) AS code,
    min(reason) AS reason,
    min(model) AS model,
    max(cost_usd) AS cost_usd,
    max(unknown_usd) AS unknown_usd,
    max(iterations) AS iterations,
    max(input_tokens) AS input_tokens,
    max(output_tokens) AS output_tokens,
    min(task) AS task,
    min(definition) AS definition,
    min(project) AS project,
    min(principal) AS principal,
    min(labels) AS labels,
    min(source_id) AS source_id,
    min_by(line, event_id) AS line
FROM marked
GROUP BY trace, span
