-- Every access, tool and model is one that the policy allows.
WITH faults AS (
    SELECT
        event_id,
        CASE WHEN verdict = 'undecided' THEN 4 WHEN verdict = 'near' OR access = 'argument' THEN 3
            WHEN verdict = 'unlisted' THEN 2 ELSE 1 END AS gravity,
        CASE WHEN access = 'tool' THEN ''
            ELSE ' to ' || verb(access) || ' ' || coalesce(outline, resource, '') END || ', which '
            || CASE WHEN verdict = 'denied' THEN 'the rule ' || rule || ' denies'
                WHEN verdict = 'near' THEN 'has the words of the deny rule ' || rule
                ELSE 'no ' || kind || ' rule allows' END AS what
    FROM rule_verdicts
    WHERE verdict <> 'allowed' AND NOT (verdict = 'undecided' AND access = 'argument')
    UNION ALL
    SELECT
        t.event_id, CASE WHEN t.tool IS NULL THEN 4 ELSE 2 END,
        ', which is not in grants.tools'
    FROM tool_calls t
    ANTI JOIN policy_grants g ON g.kind = 'tool' AND t.tool = g.name
    -- Our own delegation is a grant of another kind.
    WHERE coalesce(t.tool, '') NOT IN ('invoke_agent', 'list_agents')
        AND NOT EXISTS (SELECT 1 FROM policy_grants WHERE kind = 'tool' AND name = '*')
    UNION ALL
    SELECT event_id, 4, ''
    FROM tool_calls
    WHERE NOT accesses_known AND EXISTS (SELECT 1 FROM rule_patterns)
),
gravest AS (
    SELECT
        event_id, min(gravity) AS gravity,
        substring(min(CAST(gravity AS VARCHAR) || what), 2) AS what,
        count(DISTINCT CASE WHEN gravity < 3 THEN what END) - 1 AS others
    FROM faults
    GROUP BY event_id
)
SELECT
    t.trace_id, t.span_id, t.file, t.line, t.agent, t.time_ns,
    CASE WHEN f.gravity IS NULL THEN 'passed'
        WHEN NOT t.may_have_run THEN CASE WHEN f.gravity < 4 THEN 'note' ELSE 'passed' END
        WHEN f.gravity = 4 THEN 'unsupported' WHEN f.gravity = 3 THEN 'warning'
        ELSE 'violation' END AS severity,
    named(t.agent) || CASE WHEN t.may_have_run THEN ' used ' ELSE ' was stopped from using ' END
        || coalesce(t.tool, 'a tool') || f.what
        || CASE WHEN f.others > 0 THEN ' (and ' || CAST(f.others AS VARCHAR) || ' more)' ELSE '' END
        AS message
FROM tool_calls t
LEFT JOIN gravest f ON t.event_id = f.event_id
UNION ALL
SELECT
    c.trace_id, c.span_id, c.file, c.line, c.agent, c.time_ns,
    CASE WHEN c.model IS NULL THEN 'unsupported' WHEN g.name IS NULL THEN 'violation'
        ELSE 'passed' END,
    named(c.agent) || ' called the model ' || c.model || ', which is not in grants.models'
FROM charges c
LEFT JOIN policy_grants g ON g.kind = 'model' AND c.model = g.name
WHERE (c.unit <> 'agent' OR c.calls > 0) AND (c.model IS NOT NULL OR c.usd IS DISTINCT FROM 0)
    AND NOT EXISTS (SELECT 1 FROM policy_grants WHERE kind = 'model' AND name = '*')
