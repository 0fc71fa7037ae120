-- The calls that have no id in common with the call that counts, and yet are that call: another
-- instrumentation, or a ledger, saw the same model use the same tokens at the same time.
WITH watched AS (
    -- A log that has response ids names no instrumentation, and a span of its call may have no id.
    -- A program's spans may name it just as its log does.
    SELECT
        input_tokens, output_tokens, min(coalesce(instrumentation, '')) AS one,
        max(instrumentation) AS other, min(format) <> max(format) AS in_two_formats
    FROM all_events
    WHERE (instrumentation IS NOT NULL OR (preference IS NOT NULL AND response_id IS NOT NULL))
        AND input_tokens > 0
        AND EXISTS (SELECT 1 FROM all_events WHERE instrumentation IS NOT NULL)
    GROUP BY input_tokens, output_tokens
),
twice AS (
    SELECT input_tokens, output_tokens
    FROM watched
    WHERE one <> other OR (other IS NOT NULL
        AND (in_two_formats OR EXISTS (SELECT 1 FROM all_events WHERE tree_id IS NOT NULL)))
),
answers AS (
    SELECT event_id, input_tokens, output_tokens FROM all_events WHERE doubt LIKE '%no_reasoning%'
),
compared AS (
    SELECT e.event_id, e.output_tokens AS told_tokens, FALSE AS unreasoned
    FROM all_events e
    SEMI JOIN twice t ON e.input_tokens = t.input_tokens AND e.output_tokens = t.output_tokens
    UNION ALL
    -- A span that leaves out the reasoning is set against the rest of the others' output too.
    SELECT e.event_id, e.output_tokens - coalesce(e.reasoning_tokens, 0), TRUE
    FROM all_events e
    SEMI JOIN answers s ON e.input_tokens = s.input_tokens
        AND e.output_tokens - coalesce(e.reasoning_tokens, 0) = s.output_tokens
),
alike AS (
    -- One names the model that was asked for, and another its host or its dated version.
    SELECT
        c.*, t.told_tokens, t.unreasoned, c.instrumentation IS NULL AND NOT c.ledgered AS logged,
        regexp_extract(
            lower(c.model),
            '^(?:.*/)?(?:[a-z-]+[.]){0,2}(.*?)(?:[-@]20[0-9]{2}(?:-?[0-9]{2}){2}|[-@]latest'
                || '|@default|-v[0-9]+(?::[0-9]+)?|[^a-z0-9-][0-9]+[mk][^a-z0-9])*$', 1
        ) AS family,
        -- A program's log says only roughly when an answer ended.
        CASE WHEN c.scattered OR c.preference IS NULL THEN 2000000000 ELSE 120000000000 END AS slack_ns
    FROM candidates c /* hash the right side */
    JOIN compared t ON c.event_id = t.event_id
    ANTI JOIN same_id d ON c.event_id = d.event_id
    WHERE c.type = 'usage' AND (c.instrumentation IS NOT NULL OR c.ledgered
            OR (c.preference IS NOT NULL AND c.response_id IS NOT NULL))
        AND c.time_ns IS NOT NULL AND c.model IS NOT NULL
),
spaced AS (
    SELECT
        *,
        CASE WHEN time_ns - lag(time_ns) OVER in_time > greatest(slack_ns, lag(slack_ns) OVER in_time)
            THEN 1 ELSE 0 END AS is_next
    FROM alike
    WINDOW in_time AS (PARTITION BY family, input_tokens, told_tokens, unreasoned ORDER BY time_ns)
),
timed AS (
    SELECT
        *,
        sum(is_next) OVER (
            PARTITION BY family, input_tokens, told_tokens, unreasoned ORDER BY time_ns
        ) AS moment
    FROM spaced
),
numbered AS (
    -- Like calls at one moment pair off: the first of each writer, then the second.
    SELECT
        *,
        row_number() OVER (
            PARTITION BY family, input_tokens, told_tokens, unreasoned, moment, writer
            ORDER BY time_ns, trace_id, span_id
        ) AS nth
    FROM timed
),
ranked AS (
    SELECT
        event_id, ledgered, response_id, logged, request_id, unreasoned,
        first_value(logged) OVER copies AS kept_logged,
        first_value(request_id) OVER copies AS kept_request_id,
        first_value(event_id) OVER copies AS kept_id,
        first_value(response_id) OVER copies AS kept_response_id
    FROM numbered
    WINDOW copies AS (
        PARTITION BY family, input_tokens, told_tokens, unreasoned, moment, nth ORDER BY $best, event_id
    )
)
-- Two response ids are two responses, and a request id in such a log is the provider's too.
SELECT event_id, min(kept_id) AS kept_id
FROM ranked
WHERE event_id <> kept_id AND NOT ledgered AND (response_id IS NULL OR kept_response_id IS NULL)
    AND NOT coalesce((logged OR kept_logged) AND request_id <> kept_request_id, FALSE)
    AND (NOT unreasoned OR event_id IN (SELECT event_id FROM answers))
GROUP BY event_id
