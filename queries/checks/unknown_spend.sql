-- Every call and every child has a cost, or the token counts for one.
SELECT
    trace_id, span_id, file, line,
    CASE WHEN basis = 'unknown' AND coalesce(doubt, '') <> 'source_total'
        THEN 'warning' ELSE 'passed' END AS severity,
    named(agent) || CASE WHEN unit = 'call' THEN ' made a call' ELSE ' did work' END
        || ' of unknown cost' || coalesce(', at most ' || dollars(unknown_max_usd), '') AS message
FROM all_charges
