-- What the gate let through is inside every tool policy that its agent ran under.
WITH judged AS (
    SELECT
        event_id,
        min(CASE WHEN verdict = 'denied' THEN 'the rule ' || rule || ' denies'
            WHEN verdict = 'unlisted' THEN 'no ' || kind || ' rule of its policy allows' END) AS fault,
        bool_or(layer IS NULL OR verdict = 'undecided') AS undecided
    FROM rule_verdicts
    GROUP BY event_id
)
SELECT
    t.trace_id, t.span_id, t.file, t.line,
    CASE WHEN j.fault IS NOT NULL THEN 'violation' WHEN j.undecided THEN 'unsupported'
        ELSE 'passed' END AS severity,
    named(t.agent) || ' was allowed to ' || verb(t.access) || ' ' || coalesce(t.command, t.resource, t.tool, '')
        || ', which ' || j.fault AS message
FROM all_tool_calls t
JOIN judged j ON t.event_id = j.event_id
