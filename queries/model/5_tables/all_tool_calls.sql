-- One row for each tool call. `code` is set if a gate denied it, before or after it ran.
WITH asked AS (
    SELECT
        w.event_id, trace, span, trace_id, span_id, agent_id, time_ns, policy, code, reason, file, line,
        texts_in(data, 'tool callId origin access resource rule command') AS said,
        w.tree_id IS NOT NULL OR w.accesses IS NOT NULL AS says_all, coalesce(u.nth, 1) AS nth
    FROM work w
    LEFT JOIN reused_spans u ON w.event_id = u.event_id
    WHERE type = 'tool.call'
),
results AS (
    SELECT
        trace, span, time_ns, code, reason, texts_in(data, 'executed failed') AS said,
        coalesce(u.nth, 1) AS nth
    FROM placed p
    ANTI JOIN later_results l ON p.event_id = l.event_id
    LEFT JOIN reused_spans u ON p.event_id = u.event_id
    WHERE type = 'tool.result'
),
vetoes AS (
    SELECT trace, parent, coalesce(u.nth, 1) AS nth, data ->> '$.phase' AS phase, min(reason) AS reason
    FROM placed p
    LEFT JOIN reused_spans u ON p.event_id = u.event_id
    WHERE type = 'tool.decision' AND (data ->> '$.decision') = 'deny'
    GROUP BY 1, 2, 3, 4
),
folders AS (
    SELECT event_id, folder FROM all_events WHERE folder IS NOT NULL
),
joined AS (
    SELECT
        c.*, r.time_ns AS end_ns, r.said AS result,
        CASE WHEN c.code = 'policy_denied' AND b.parent IS NOT NULL THEN 'control_denied'
            WHEN c.policy = 'denied' THEN c.code
            WHEN v.parent IS NOT NULL AND coalesce(r.code, 'contract_denied') = 'contract_denied'
                THEN 'control_denied'
            WHEN coalesce(c.policy, '') <> 'error' THEN r.code END AS denial,
        CASE WHEN c.policy = 'denied' THEN c.reason ELSE coalesce(r.reason, v.reason) END AS why
    FROM asked c
    LEFT JOIN results r ON c.trace = r.trace AND c.span = r.span AND c.nth = r.nth
    LEFT JOIN vetoes b ON c.trace = b.trace AND c.span = b.parent AND c.nth = b.nth AND b.phase = 'Pre'
    LEFT JOIN vetoes v ON c.trace = v.trace AND c.span = v.parent AND c.nth = v.nth AND v.phase = 'Post'
)
SELECT
    coalesce(w.twin_trace_id, c.trace_id) AS trace_id,
    c.span_id, a.tree_id, a.agent_id, a.agent, c.time_ns, c.end_ns,
    c.said.tool,
    c.said.callId AS call_id,
    c.said.origin,
    c.said.access,
    c.said.resource,
    c.said.rule,
    c.policy,
    c.denial AS code,
    c.why AS reason,
    c.result.executed = 'true' AS executed,
    c.result.failed = 'true' AS failed,
    a.principal, c.event_id, c.file, c.line,
    c.said.command,
    -- A call with no result on record may have run.
    coalesce(
        c.result.executed = 'true',
        coalesce(c.policy, 'allowed') = 'allowed' AND c.denial IS NULL
    ) AS may_have_run,
    c.says_all OR c.said.access IS NOT NULL AS accesses_known,
    f.folder
FROM joined c
ANTI JOIN twin_tool_calls t ON c.event_id = t.event_id
LEFT JOIN twins w ON c.agent_id = w.agent_id
JOIN all_lineage a ON coalesce(w.twin_id, c.agent_id) = a.agent_id
LEFT JOIN folders f ON coalesce(w.start_id, a.start_id) = f.event_id
