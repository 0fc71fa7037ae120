-- The agents with a call that is counted in another place, so that having none here is no gap.
SELECT e.trace_id, e.parent_span_id AS span_id
FROM all_events e
SEMI JOIN duplicates d ON e.event_id = d.event_id
WHERE e.type = 'usage'
UNION
SELECT trace_id, span_id FROM all_events WHERE counted_elsewhere
