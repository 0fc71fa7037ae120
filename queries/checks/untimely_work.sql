-- Each call of an agent of our dispatcher lies between that agent's start and its end.
SELECT
    trace_id, span_id, file, line,
    CASE WHEN time_ns > end_ns OR time_ns < start_ns THEN 'violation'
        WHEN time_ns IS NULL THEN 'unsupported' ELSE 'passed' END AS severity,
    'this ' || type || ' is dated ' || CASE WHEN time_ns > end_ns
        THEN CAST((time_ns - end_ns) // 1000000 AS VARCHAR) || ' ms after the end of '
        ELSE CAST((start_ns - time_ns) // 1000000 AS VARCHAR) || ' ms before the start of ' END
        || named(author) AS message
FROM own_work /* hash the right side */
