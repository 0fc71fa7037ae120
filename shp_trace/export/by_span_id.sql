-- Opens records.sql. As in ShellPilot's converter, all records with one span id make one span,
-- whatever their type, and the first of them names its parent.
WITH span_records AS NOT MATERIALIZED (
    SELECT
        e.*, e.trace_id AS trace, e.span_id AS span, e.parent_span_id AS parent,
        coalesce(e.run_id, e.parent_span_id, e.span_id) AS run_key
    FROM all_events e
    ANTI JOIN duplicates d ON e.event_id = d.event_id
),
regrouped AS (
    SELECT
        event_id, span_id, first_value(parent_span_id) OVER span AS parent_span_id,
        min(time_ns) OVER span AS start_ns, min(event_id) OVER span AS first_id
    FROM (
        SELECT e.event_id, e.trace_id, e.span_id, e.parent_span_id, e.time_ns
        FROM all_events e
        ANTI JOIN duplicates d ON e.event_id = d.event_id
        WHERE e.time_ns IS NOT NULL
    )
    WINDOW span AS (
        PARTITION BY trace_id, span_id ORDER BY event_id
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    )
),
