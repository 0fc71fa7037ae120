-- What each policy among an agent's guards was asked about each call that the gate let through.
-- `layer` is null for a policy that cannot be read.
WITH bound AS (
    SELECT agent_id, unnest(guards) AS name FROM capability_sets WHERE promised
),
layered AS (
    SELECT b.agent_id, l.layer
    FROM bound b
    LEFT JOIN rule_layers l ON b.name = l.name
    WHERE b.name LIKE 'policy:%'
),
wholes AS (
    SELECT event_id, split_part(data ->> '$.commands', chr(10), 1) AS command
    FROM all_events
    WHERE type = 'tool.call' AND tree_id IS NOT NULL AND contains(data, '"commands"')
)
SELECT
    t.event_id, b.layer, TRUE AS listed, CAST(NULL AS VARCHAR) AS outline,
    CASE WHEN t.access IS NULL THEN 'Tool'
        ELSE upper(substring(t.access, 1, 1)) || substring(t.access, 2) END AS kind,
    CASE WHEN t.access IS NULL THEN t.tool
        -- The first release recorded a command's program alone.
        WHEN t.access = 'shell' THEN coalesce(w.command, t.command, t.resource || ' $…')
        -- The recorder cuts text at this length.
        WHEN length(t.resource) <> 1024 THEN t.resource END AS subject
FROM all_tool_calls t
JOIN layered b ON t.agent_id = b.agent_id
LEFT JOIN wholes w ON t.event_id = w.event_id
WHERE t.policy = 'allowed' OR t.executed
