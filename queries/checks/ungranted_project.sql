-- A child works in its parent's project and target, or in one that it holds the grant for.
WITH places AS (
    SELECT *, opening ->> '$.project' AS project, opening ->> '$.target' AS target FROM own_agents
),
lacks AS (
    SELECT
        c.*, p.start_id AS parent_start_id,
        CASE WHEN c.project IS DISTINCT FROM p.project AND NOT holds(c.grants, 'project:' || c.project)
                THEN 'project:' || c.project
            WHEN c.target IS DISTINCT FROM p.target AND NOT holds(c.grants, 'target:' || c.target)
                THEN 'target:' || c.target END AS lacking
    FROM places c
    LEFT JOIN places p ON c.parent_id = p.agent_id
    WHERE c.kind = 'dispatch' AND c.start_id IS NOT NULL
)
SELECT
    trace_id, span_id, file, line,
    CASE WHEN grants IS NULL OR parent_start_id IS NULL OR contains(lacking, '[redacted:')
            THEN 'unsupported'
        WHEN lacking IS NULL THEN 'passed' ELSE 'violation' END AS severity,
    named(agent) || ' worked apart from its parent without the grant ' || lacking AS message
FROM lacks
