-- What a reader doubts in a call's or an agent's amount, and the shares of costs stated for many calls.
SELECT
    event_id, doubt, certainty, advice, shared_usd, shared_by,
    CASE WHEN shared_usd IS NOT NULL THEN coalesce(shared_by, trace_id) END AS statement
FROM all_events
WHERE certainty IS NOT NULL OR shared_usd IS NOT NULL
UNION ALL
SELECT
    event_id, 'source_total', 'at_least',
    CASE WHEN may_be_apart
        THEN 'A resumed run was taken to state the cost of the runs before it too. What it printed '
            || 'does not prove that. Add the log of those runs.'
        ELSE 'What a program printed of a run has more in it than the log of that run. Add the rest '
            || 'of the log, or read what it printed alone.' END,
    NULL, NULL, NULL
FROM shortfalls
