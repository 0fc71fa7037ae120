-- The recorded runs, and those that only their calls show. `agent_id` is the run that stands for
-- the agent: a turn that runs a dispatched child is that child.
WITH recorded AS (
    -- Worked out once, and sooner than a table would be.
    SELECT * FROM recorded_runs
),
errors AS (
    -- ShellPilot ends a failed turn with an error on its last model span.
    SELECT
        trace, parent, min(outcome) AS outcome, min(reason) AS reason, max(time_ns) AS time_ns
    FROM placed
    WHERE type = 'error'
    GROUP BY trace, parent
),
alike AS (
    -- Cheap to find, and every run id that is used twice is among these.
    SELECT hash(run_id) AS digest FROM recorded WHERE run_id IS NOT NULL GROUP BY 1 HAVING count(*) > 1
),
first_by_id AS (
    SELECT r.trace, r.run_id, min(r.run) AS run
    FROM recorded r
    SEMI JOIN alike a ON hash(r.run_id) = a.digest
    GROUP BY r.trace, r.run_id
),
strays AS (
    SELECT p.*
    FROM placed p
    ANTI JOIN recorded a ON p.trace = a.trace AND p.parent = a.span
    ANTI JOIN recorded b ON p.trace = b.trace AND p.run_key = b.run_id
    WHERE p.type IN ('model.request', 'usage', 'tool.call')
),
implied AS (
    SELECT
        min(event_id) AS run, trace, run_key, min(run_id) AS run_id, min(tree_id) AS tree_id,
        coalesce(min(CASE WHEN type <> 'tool.call' THEN parent END), min(parent)) AS span,
        min(time_ns) AS start_ns, min(source_id) AS source_id, min_by(line, event_id) AS line
    FROM strays
    GROUP BY trace, run_key
)
SELECT
    r.run, coalesce(d.run, r.run) AS agent_id, r.kind, r.trace, r.span,
    CASE WHEN r.trace <> '' THEN r.span END AS span_id,
    CASE WHEN coalesce(b.run, r.run) = r.run THEN r.run_id END AS run_key,
    r.parent, r.run_id, r.tree_id, r.parent_run_id, r.start_id, r.final_id, r.start_ns,
    coalesce(r.end_ns, e.time_ns) AS end_ns,
    r.agent, r.depth,
    CASE WHEN e.outcome IS NOT NULL THEN e.outcome
        WHEN r.final_id IS NULL THEN 'unfinished' ELSE r.outcome END AS outcome,
    r.code, coalesce(r.reason, e.reason) AS reason, r.model, r.cost_usd, r.unknown_usd,
    r.iterations, r.input_tokens, r.output_tokens, r.task, r.definition, r.project, r.principal,
    r.labels, r.title, r.source_id, r.line
FROM recorded r
LEFT JOIN recorded d
    ON CASE WHEN r.kind = 'turn' THEN r.parent END = d.span AND r.trace = d.trace
        AND d.kind = 'dispatch'
LEFT JOIN errors e ON r.trace = e.trace AND CASE WHEN r.kind = 'turn' THEN r.span END = e.parent
LEFT JOIN first_by_id b ON r.trace = b.trace AND r.run_id = b.run_id
UNION ALL
-- Two of these may name one span, so they are found by `run_key` alone.
SELECT
    run, run, 'turn', trace, NULL, CASE WHEN trace <> '' THEN span END, run_key,
    NULL, run_id, tree_id, NULL, NULL, NULL, start_ns, NULL, NULL, NULL, 'unfinished',
    NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
    source_id, line
FROM implied
