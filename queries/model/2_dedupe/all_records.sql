-- view. Each event of a known type, once.
SELECT e.*
FROM all_events e
ANTI JOIN duplicates d ON e.event_id = d.event_id
ANTI JOIN unknown_types u ON e.type = u.type
WHERE e.type IS NOT NULL
