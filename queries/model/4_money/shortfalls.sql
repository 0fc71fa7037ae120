-- For each run whose summed-up account gave way to records that hold less, or that may be of another
-- run, the start of its first agent. So too where a later sum `may_be_apart` from those that gave way
-- to it. Empty unless a format that `stands_in` was read.
WITH summed AS (
    SELECT
        e.trace_id, min(e.response_id) AS response_id, max(e.input_tokens + e.output_tokens) AS tokens,
        count(r.event_id) = count(*) AS gave_way,
        bool_or(s.ground = 'conversation') AS is_unsure
    FROM summed_calls e
    LEFT JOIN repeated_records r ON e.event_id = r.event_id
    LEFT JOIN same_run s ON e.event_id = s.event_id
    WHERE e.input_tokens > 0 AND e.held_by IS NULL AND coalesce(s.ground, '') <> 'tokens'
    GROUP BY e.trace_id, e.span_id
),
witnesses AS (
    -- The traces in which the run's calls count.
    SELECT trace_id, trace_id AS witness FROM summed
    UNION
    SELECT d.trace_id, k.trace_id
    FROM all_events k
    JOIN duplicates d ON k.event_id = d.kept_id
    WHERE d.trace_id IN (SELECT trace_id FROM summed)
),
found AS (
    SELECT w.trace_id, sum(e.input_tokens + e.output_tokens) AS tokens
    FROM all_records e
    JOIN witnesses w ON e.trace_id = w.witness
    WHERE e.type = 'usage'
    GROUP BY w.trace_id
),
logged AS (
    SELECT e.response_id
    FROM sourced_events e
    SEMI JOIN summed s ON e.response_id = s.response_id
    WHERE NOT e.stands_in
),
short AS (
    -- The tokens of a later run could hide a gap, so each call that has an id must be there too.
    SELECT s.trace_id, FALSE AS may_be_apart
    FROM summed s
    LEFT JOIN found f ON s.trace_id = f.trace_id
    LEFT JOIN (SELECT DISTINCT response_id FROM logged) l ON s.response_id = l.response_id
    GROUP BY s.trace_id
    HAVING sum(s.tokens) > coalesce(max(f.tokens), 0) OR bool_or(s.is_unsure)
        OR bool_or(s.gave_way AND s.response_id IS NOT NULL AND l.response_id IS NULL)
    UNION ALL
    SELECT s.trace_id, TRUE
    FROM summed_calls s
    ANTI JOIN duplicates d ON s.held_by = d.event_id
    WHERE s.held_by IS NOT NULL
    GROUP BY s.trace_id, s.held_by
    HAVING NOT bool_or(s.fits)
)
SELECT
    coalesce(min(CASE WHEN e.type = 'turn.start' THEN e.event_id END), min(e.event_id)) AS event_id,
    bool_and(s.may_be_apart) AS may_be_apart
FROM all_records e
JOIN short s ON e.trace_id = s.trace_id
WHERE e.type IN ('turn.start', 'subagent.start') AND e.certainty IS NULL
GROUP BY e.trace_id
