-- view. Records with keys that are never null, so that untraced ones join like the rest.
SELECT
    r.*,
    coalesce(r.trace_id, '') AS trace,
    coalesce(r.span_id, u.span) AS span,
    coalesce(r.parent_span_id, u.parent) AS parent,
    coalesce(r.run_id, r.parent_span_id, u.parent, r.span_id, u.span) AS run_key
FROM all_records r
LEFT JOIN untraced u ON r.event_id = u.event_id
