-- What a reader doubts in a call's or an agent's amount, and the shares of costs stated for many calls.
SELECT
    event_id, doubt, certainty, advice, shared_usd, shared_by,
    CASE WHEN shared_usd IS NOT NULL THEN coalesce(shared_by, trace_id) END AS statement
FROM all_events
WHERE certainty IS NOT NULL OR shared_usd IS NOT NULL
UNION ALL
SELECT
    event_id, 'source_total', 'at_least',
    'What a program printed of a run has more in it than the log of that run. Add the rest of '
        || 'the log, or read what it printed alone.',
    NULL, NULL, NULL
FROM shortfalls
