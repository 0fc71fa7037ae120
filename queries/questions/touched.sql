-- What each agent read, wrote, ran and fetched, under which rule and for which principal.
SELECT
    t.principal, t.agent, a.access, a.resource, t.tool, t.rule, count(DISTINCT t.event_id) AS calls,
    utc(min(t.time_ns)) AS first_time, t.trace_id, min_by(t.file, t.event_id) AS file,
    min_by(t.line, t.event_id) AS line
FROM tool_calls t
LEFT JOIN all_accesses a ON t.event_id = a.event_id
WHERE t.may_have_run
GROUP BY t.trace_id, t.agent_id, t.principal, t.agent, a.access, a.resource, t.tool, t.rule
ORDER BY min(t.time_ns), t.trace_id, t.agent, t.tool, a.resource, t.rule, a.access, min(t.event_id)
