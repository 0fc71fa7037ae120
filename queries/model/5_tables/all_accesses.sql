-- One row for each thing that a tool call touched, or tried to.
WITH listed AS (
    SELECT event_id, accesses FROM all_events WHERE type = 'tool.call' AND accesses IS NOT NULL
),
touched AS (
    SELECT
        l.event_id, split_part(a.text, chr(9), 1) AS access,
        nullif(split_part(a.text, chr(9), 2), '') AS resource,
        nullif(split_part(a.text, chr(9), 3), '') AS outline,
        try_cast(split_part(a.text, chr(9), 4) AS INTEGER) AS step
    FROM listed l CROSS JOIN UNNEST(l.accesses) AS a(text)
    UNION ALL
    SELECT t.event_id, t.access, t.resource, t.command, CASE WHEN t.access = 'shell' THEN 1 END
    FROM all_tool_calls t
    ANTI JOIN listed l ON t.event_id = l.event_id
    WHERE t.access IS NOT NULL
),
wholes AS (
    SELECT event_id, data ->> '$.commands' AS commands
    FROM all_events
    WHERE type = 'tool.call' AND contains(data, '"commands"')
)
SELECT
    t.trace_id, t.span_id, t.tree_id, t.agent_id, t.agent, t.time_ns, t.tool, t.call_id, a.access,
    a.resource,
    coalesce(
        CASE WHEN a.step > 0 THEN nullif(split_part(w.commands, chr(10), a.step), '') END, a.outline
    ) AS command,
    a.outline, a.step, t.executed, t.may_have_run, t.code, t.rule, t.folder, t.principal,
    t.event_id, t.file, t.line
FROM touched a
JOIN all_tool_calls t ON a.event_id = t.event_id
LEFT JOIN wholes w ON a.event_id = w.event_id
