-- No source states a higher total than its own calls come to.
SELECT
    trace_id, span_id, file, line,
    CASE WHEN doubt LIKE '%source_total%' THEN 'warning' ELSE 'passed' END AS severity,
    'the source states ' || coalesce(dollars(excess_usd) || ' ', '') || 'more than the calls on record '
        || CASE WHEN unit = 'agent' THEN 'below ' || named(agent) ELSE 'in this tree' END
        || ' come to, so the total is a lower bound' AS message
FROM all_charges
