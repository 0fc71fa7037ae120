-- The agents of each logged conversation that a ledger saw whole, with the ledger's own record of
-- each. They cost nothing here, so they are not listed. Empty unless both were read.
WITH logged AS (
    SELECT
        e.trace_id, e.parent_span_id AS span_id,
        bool_or(e.type = 'usage' AND e.error_code IS NOT NULL AND e.cost_usd = 0) AS turned_away,
        bool_or(e.type = 'tool.call') AS has_tools,
        bool_or(e.scattered OR e.stands_in OR (d.event_id IS NULL AND (e.certainty IS NOT NULL
            OR (e.type = 'usage' AND (e.error_code IS NULL OR e.cost_usd IS DISTINCT FROM 0)))))
            AS has_more
    FROM sourced_events e
    SEMI JOIN metered_agents p ON e.trace_id = p.trace_id
    LEFT JOIN duplicates d ON e.event_id = d.event_id
    GROUP BY e.trace_id, e.parent_span_id
),
found AS (
    SELECT
        r.agent_id, r.trace AS trace_id, r.span_id, r.start_id, r.title, t.agent_id AS twin_id,
        p.twin_trace_id, p.twin_span_id,
        -- A child whose first call was turned away has no call to be known by.
        CASE WHEN t.run IS NULL THEN l.turned_away AND NOT l.has_tools
            ELSE (r.kind = 'dispatch') = (t.kind = 'dispatch') END AS is_seen
    FROM runs r
    SEMI JOIN (SELECT trace_id FROM logged GROUP BY trace_id HAVING NOT bool_or(has_more)) c
        ON r.trace = c.trace_id
    LEFT JOIN logged l ON r.trace = l.trace_id AND r.span_id = l.span_id
    LEFT JOIN metered_agents p ON r.trace = p.trace_id AND r.span_id = p.span_id
    LEFT JOIN runs t ON p.twin_trace_id = t.trace AND p.twin_span_id = t.span
)
SELECT agent_id, trace_id, span_id, start_id, title, twin_id, twin_trace_id, twin_span_id
FROM found f
ANTI JOIN (SELECT trace_id AS unseen FROM found WHERE NOT coalesce(is_seen, FALSE)) u
    ON f.trace_id = u.unseen
