-- Each start that our dispatcher wrote has grants and guards that can be read.
WITH faults AS (
    SELECT
        *,
        CASE WHEN guards IS NULL THEN 'guards'
            WHEN grants IS NULL OR array_length(grants) > array_length(list_filter(
                grants, lambda g: regexp_matches(g, '^(delegate$|[a-z_]+:)') OR contains(g, '[redacted:')
            )) THEN 'grants' END AS unreadable
    FROM own_agents
    WHERE start_id IS NOT NULL
)
SELECT
    trace_id, span_id, file, line,
    CASE WHEN unreadable IS NULL THEN 'passed' ELSE 'violation' END AS severity,
    'the ' || unreadable || ' of ' || named(agent) || ' are missing or do not parse' AS message
FROM faults
