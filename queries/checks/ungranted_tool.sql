-- A tool runs only for an agent that holds its grant, and the grant for what it reaches.
WITH needs AS (
    SELECT
        t.*, s.promised,
        CASE WHEN s.promised OR records_kind(s.grants, 'tool:') THEN s.grants END AS grants,
        CASE WHEN s.promised AND t.tool IN ('invoke_agent', 'list_agents') THEN 'delegate'
            -- A child of Gemini CLI gives its answer by this, whatever it was granted.
            WHEN NOT s.promised AND t.tool = 'complete_task' THEN NULL
            ELSE 'tool:' || coalesce(t.tool, '') END AS own_grant,
        'reach:' || CASE WHEN NOT s.promised THEN NULL WHEN t.access IN ('read', 'write') THEN 'files'
            WHEN t.access = 'shell' THEN 'terminal' WHEN t.access = 'url' THEN 'browsing'
            WHEN t.origin = 'User' THEN 'user_tools' WHEN t.origin = 'Mcp' THEN 'mcp' END AS reach
    FROM all_tool_calls t
    LEFT JOIN capability_sets s ON t.agent_id = s.agent_id
    WHERE coalesce(t.executed, coalesce(t.policy, 'allowed') = 'allowed')
),
lacks AS (
    SELECT
        *,
        CASE WHEN NOT holds(grants, own_grant) THEN own_grant WHEN NOT holds(grants, reach) THEN reach
        END AS lacking
    FROM needs
)
SELECT
    trace_id, span_id, file, line,
    CASE WHEN grants IS NULL THEN 'unsupported' WHEN lacking IS NULL THEN 'passed'
        -- Another program may add tools of its own to those that it lists.
        WHEN promised THEN 'violation' ELSE 'warning' END AS severity,
    named(agent) || ' ran ' || coalesce(tool, 'a tool') || ' without the grant ' || lacking AS message
FROM lacks
