-- What a written policy is asked about each call: each access as every kind of rule that could speak
-- of it, and the tool's name. `listed` is whether it needs an allow, in a kind that is closed.
WITH spelled AS (
    SELECT
        event_id, folder, access, resource, outline,
        CASE WHEN resource IS NULL THEN NULL
            -- The first release recorded a command's program alone.
            WHEN access = 'shell' THEN coalesce(command, resource || ' $…')
            WHEN access IN ('url', 'mcp') OR regexp_matches(resource, '^([/~]|[A-Za-z]:|\.\.?(/|$))')
                OR contains(resource, '://') THEN resource
            ELSE './' || resource END AS subject,
        CASE WHEN access = 'argument' AND contains(resource, '://') THEN 'Url'
            WHEN access IN ('read', 'argument') THEN 'Read' WHEN access = 'write' THEN 'Write'
            WHEN access = 'shell' THEN 'Shell' WHEN access = 'url' THEN 'Url'
            WHEN access = 'mcp' THEN 'Mcp' END AS kind
    FROM accesses
),
asked AS (
    SELECT event_id, folder, access, resource, outline, subject, kind, access <> 'argument' AS listed
    FROM spelled
    UNION ALL
    SELECT event_id, folder, access, resource, outline, subject, 'Write', FALSE
    FROM spelled
    WHERE access = 'argument' AND kind = 'Read'
    UNION ALL
    -- As at the gate, the rules of their own kind alone speak of our built-in tools.
    SELECT event_id, folder, 'tool', tool, NULL, tool, 'Tool', access IS NULL AND accesses_known
    FROM tool_calls
    WHERE access IS NULL OR coalesce(origin, '') <> 'BuiltIn'
)
SELECT
    a.event_id, l.layer, a.access, a.resource, a.kind, a.subject, a.listed,
    CASE WHEN a.kind = 'Shell' THEN a.outline END AS outline
FROM asked a
JOIN rule_layers l ON coalesce(a.folder, '') = l.name
