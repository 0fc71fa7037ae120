-- What sets a child that started against those of other trees: its definition, and its task.
WITH said AS (
    SELECT *, texts_in(data, 'definitionHash agentId taskStore project') AS opened FROM started_children
)
SELECT
    trace_id, span_id, file, line, agent_id, agent, start_ns, definition, own_task, principal,
    s.opened.definitionHash AS hash, coalesce(s.opened.agentId, agent) AS agent_key,
    s.opened.taskStore AS store, coalesce(s.opened.project, project) AS project_key
FROM said s
