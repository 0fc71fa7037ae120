-- Opens records.sql. A tool call that shares its span with an earlier one gets a span of its own,
-- as do its verdicts, or a backend would show two calls as one.
WITH span_records AS NOT MATERIALIZED (
    SELECT * FROM placed
),
renamed AS (
    SELECT
        p.event_id, p.trace_id, p.time_ns,
        CASE WHEN u.nth = 1 THEN p.span_id ELSE left(sha256(p.span_id || ':' || u.nth), 16) END
            AS span_id,
        CASE WHEN u.nth = 1 OR p.type IN ('tool.call', 'tool.result') THEN p.parent_span_id
            ELSE left(sha256(p.parent_span_id || ':' || u.nth), 16) END AS parent_span_id
    FROM all_records p
    JOIN reused_spans u ON p.event_id = u.event_id
    -- A call with no id is recorded on its model call's span, and the first stays there.
    ANTI JOIN (SELECT trace_id, span_id FROM all_spans WHERE kind = 'model') m
        ON p.trace_id = m.trace_id AND CASE WHEN u.nth = 1 THEN p.span_id END = m.span_id
),
regrouped AS (
    SELECT
        event_id, span_id, min(parent_span_id) OVER span AS parent_span_id,
        min(time_ns) OVER span AS start_ns, min(event_id) OVER span AS first_id
    FROM renamed
    WINDOW span AS (PARTITION BY trace_id, span_id)
),
