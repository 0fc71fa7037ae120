-- The events that repeat another, and so are not counted.
WITH copied AS (
    SELECT e.event_id, e.trace_id, e.span_id, e.parent_span_id, e.type, e.instrumentation, e.preference,
        m.kept_id
    FROM all_events e
    JOIN same_call m ON e.event_id = m.event_id
),
stand_ins AS (
    -- A client library may trace each call again, in a trace of its own and under no agent. And
    -- a program may trace what it logs too. Such a top agent goes if all its work is copies.
    SELECT e.trace_id, e.span_id, min(c.kept_id) AS kept_id
    FROM all_events e
    JOIN copied c ON e.trace_id = c.trace_id AND e.span_id = c.parent_span_id
    WHERE e.type = 'turn.start' AND c.instrumentation IS NOT NULL
        AND (e.agent IS NULL OR c.preference IS NOT NULL)
    GROUP BY e.trace_id, e.span_id
),
other_work AS (
    SELECT e.trace_id, e.parent_span_id
    FROM all_events e
    SEMI JOIN stand_ins s ON e.trace_id = s.trace_id AND e.parent_span_id = s.span_id
    ANTI JOIN copied c ON e.trace_id = c.trace_id AND e.span_id = c.span_id
),
found AS (
    SELECT event_id, trace_id, kept_id, conflict FROM repeated_records
    UNION ALL
    SELECT event_id, trace_id, kept_id, FALSE AS conflict FROM copied
    UNION ALL
    SELECT event_id, trace_id, kept_id, FALSE AS conflict FROM same_run
    UNION ALL
    -- Without its usage, a request would look unanswered.
    SELECT e.event_id, e.trace_id, c.kept_id, FALSE AS conflict
    FROM all_events e
    JOIN copied c ON e.trace_id = c.trace_id AND e.span_id = c.span_id AND c.type = 'usage'
    JOIN all_events k ON k.event_id = c.kept_id
    WHERE e.type = 'model.request'
        AND (k.trace_id IS DISTINCT FROM c.trace_id OR k.span_id <> c.span_id)
    UNION ALL
    SELECT e.event_id, e.trace_id, s.kept_id, FALSE AS conflict
    FROM all_events e
    JOIN stand_ins s ON e.trace_id = s.trace_id AND e.span_id = s.span_id
    ANTI JOIN other_work w ON s.trace_id = w.trace_id AND s.span_id = w.parent_span_id
)
SELECT event_id, trace_id, min(kept_id) AS kept_id, bool_or(conflict) AS conflict
FROM found
GROUP BY event_id, trace_id
