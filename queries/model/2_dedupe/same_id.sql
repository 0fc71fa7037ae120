-- The events that share a response id or a request id with the one that counts.
WITH answered AS (
    -- A source that has both ids ties together those that have one each.
    SELECT request_id, min(response_id) AS response_id
    FROM all_events
    WHERE response_id IS NOT NULL AND request_id IN (
        SELECT request_id FROM all_events WHERE response_id IS NULL AND type = 'usage'
    )
    GROUP BY request_id
    HAVING min(response_id) = max(response_id)
),
named AS (
    SELECT c.*, coalesce(c.response_id, a.response_id, c.request_id) AS id
    FROM candidates c
    LEFT JOIN answered a ON c.request_id = a.request_id
    WHERE coalesce(c.response_id, c.request_id) IS NOT NULL
),
repeated AS (
    -- What a ledger paid for is never dropped, so its ids alone need no look.
    SELECT id, type FROM named GROUP BY id, type HAVING count(*) > 1 AND NOT bool_and(ledgered)
),
shared AS (
    SELECT n.* FROM named n SEMI JOIN repeated r ON n.id = r.id AND n.type = r.type
),
settled AS (
    -- A whole answer that no request id vouches for.
    SELECT
        *,
        whole AND response_id IS NOT NULL AND request_id IS NULL AND coalesce(input_tokens, 0) > 0
            AS bare
    FROM shared
),
by_writer AS (
    -- Two writers may count one call's tokens differently, but one writer does not. Only a span's
    -- output count is always final.
    SELECT
        id, type, min(nullif(input_tokens, 0)) AS least_input, max(input_tokens) AS most_input,
        count(*) > 1 AS recurs,
        min(nullif(input_tokens, 0)) < max(input_tokens)
            OR (bool_and(scattered) AND min(nullif(output_tokens, 0)) < max(output_tokens))
            OR ((NOT bool_or(scattered) OR length(id) < 16) AND type = 'usage'
                AND count(DISTINCT span_id) > count(DISTINCT trace_id))
            OR (bool_and(bare) AND min(trace_id) < max(trace_id)
                AND max(time_ns) - min(time_ns) > 5000000000
                AND (min(output_tokens) < max(output_tokens) OR min(model) < max(model)
                    OR length(id) < 16)) AS differs
    FROM settled
    GROUP BY id, type, writer
),
reused AS (
    -- Relays give all replies one id, and local servers draw theirs from a few numbers.
    SELECT id, type, bool_or(recurs) AS recurs
    FROM by_writer
    GROUP BY id, type
    HAVING bool_or(differs)
        OR (length(id) < 24 AND NOT regexp_matches(id, '[0-9]'))
        OR (length(id) < 16 AND (type <> 'usage' OR min(least_input) < max(most_input)))
),
spaced AS (
    -- Under such an id, copies agree in their tokens, and one writer's copies in their time.
    -- Spans around one call were joined as they were read. Two more in one trace are one call only
    -- if they end within 10 ms.
    SELECT
        s.*,
        CASE WHEN s.time_ns - lag(s.time_ns) OVER in_time > CASE
            WHEN s.scattered AND s.trace_id = lag(s.trace_id) OVER in_time THEN 10000000 ELSE 0
        END THEN 1 ELSE 0 END AS is_next,
        CASE WHEN r.recurs AND s.time_ns - lag(s.time_ns) OVER (
            PARTITION BY s.id, s.type, s.input_tokens, s.output_tokens ORDER BY s.time_ns NULLS LAST
        ) > 120000000000 THEN 1 ELSE 0 END AS is_later
    FROM shared s
    JOIN reused r ON s.id = r.id AND s.type = r.type
    WINDOW in_time AS (
        PARTITION BY s.id, s.type, s.input_tokens, s.output_tokens, s.writer
        ORDER BY s.time_ns NULLS LAST, s.trace_id, s.span_id
    )
),
timed AS (
    -- Two writers' copies are within two minutes, unless each has the id only once.
    SELECT
        *,
        sum(is_later) OVER (
            PARTITION BY id, type, input_tokens, output_tokens ORDER BY time_ns NULLS LAST
        ) AS moment
    FROM spaced
),
told_apart AS (
    SELECT
        event_id,
        concat_ws(
            ' ', input_tokens, output_tokens, moment,
            sum(is_next) OVER in_turn - first_value(is_next) OVER in_turn
        ) AS which
    FROM timed
    WINDOW in_turn AS (
        PARTITION BY id, type, input_tokens, output_tokens, moment, writer
        ORDER BY time_ns NULLS LAST, trace_id, span_id
    )
),
ranked AS (
    SELECT
        s.event_id, s.ledgered,
        first_value(s.event_id) OVER (PARTITION BY s.id, s.type, t.which ORDER BY $best, s.event_id)
            AS kept_id
    FROM shared s
    LEFT JOIN told_apart t ON s.event_id = t.event_id
)
SELECT event_id, kept_id FROM ranked WHERE event_id <> kept_id AND NOT ledgered
