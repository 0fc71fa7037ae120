-- The calls of a format that `stands_in`. Empty unless one was read.
-- statement: where the sum that settled the call lies in its conversation's running total of tokens.
--     The numbers are its start, the end of what may be earlier runs, and its end
-- held_by: a call of a later sum that was read apart from this one, and so has this one in it
-- fits: that later sum has nothing between this one and its own calls, which proves it
WITH summed AS (
    SELECT
        event_id, trace_id, span_id, response_id, input_tokens, output_tokens,
        coalesce(shared_by, '') AS statement,
        try_cast(split_part(shared_by, ' ', 1) AS BIGINT) AS since,
        try_cast(split_part(shared_by, ' ', 2) AS BIGINT) AS own_since,
        try_cast(split_part(shared_by, ' ', 3) AS BIGINT) AS upto
    FROM sourced_events
    WHERE stands_in AND type = 'usage'
),
sums AS (
    SELECT trace_id, statement, since, own_since, upto, max(event_id) AS event_id
    FROM summed
    GROUP BY trace_id, statement, since, own_since, upto
),
held AS (
    SELECT s.trace_id, s.statement, max(l.event_id) AS held_by, bool_or(s.upto = l.own_since) AS fits
    FROM sums s
    JOIN (SELECT * FROM sums WHERE own_since > since) l
        ON s.trace_id = l.trace_id AND s.statement <> l.statement
            AND l.since <= s.since AND s.since < s.upto AND s.upto <= l.own_since
    GROUP BY s.trace_id, s.statement
)
SELECT
    s.event_id, s.trace_id, s.span_id, s.response_id, s.input_tokens, s.output_tokens, s.statement,
    coalesce(s.own_since > s.since, FALSE) AS may_hold_earlier, h.held_by, h.fits
FROM summed s
LEFT JOIN held h ON s.trace_id = h.trace_id AND s.statement = h.statement
