-- The events that repeat another, and so are not counted.
WITH same_time AS (
    -- Cheap to find, and every repeated record is among these.
    SELECT coalesce(time_ns, 0) AS moment FROM all_events GROUP BY 1 HAVING count(*) > 1
),
compared AS (
    SELECT
        e.*,
        concat_ws(
            '|',
            coalesce(agent, ''), coalesce(outcome, ''), coalesce(code, ''), coalesce(policy, ''),
            coalesce(model, ''), coalesce(parent_span_id, ''), coalesce(run_id, ''),
            CAST(coalesce(cost_usd, -1) AS VARCHAR), CAST(coalesce(unknown_usd, -1) AS VARCHAR),
            CAST(coalesce(input_tokens, -1) AS VARCHAR),
            CAST(coalesce(output_tokens, -1) AS VARCHAR),
            CAST(coalesce(cache_read_tokens, 0) AS VARCHAR),
            CAST(coalesce(cache_write_tokens, 0) AS VARCHAR)
        ) AS gist
    FROM sourced_events e
    SEMI JOIN same_time t ON coalesce(e.time_ns, 0) = t.moment
),
same_record AS (
    -- With no span to tell them apart, two records are one only if they say the same.
    SELECT
        event_id, trace_id, chained, gist,
        first_value(event_id) OVER copies AS kept_id,
        first_value(gist) OVER copies AS kept_gist
    FROM compared
    WINDOW copies AS (
        PARTITION BY trace_id, span_id, type, sequence, time_ns,
            CASE WHEN trace_id IS NULL THEN gist END,
            CASE WHEN trace_id IS NULL THEN step END
        ORDER BY cost_usd DESC NULLS LAST, output_tokens DESC NULLS LAST,
            preference NULLS LAST, gist DESC, event_id
    )
),
converted AS (
    -- A trace that was made from a log repeats that log.
    SELECT e.event_id, e.trace_id, min(o.event_id) AS kept_id
    FROM sourced_events o
    JOIN sourced_events e ON e.trace_id = o.trace_id AND e.span_id = o.span_id AND e.type = o.type
    WHERE e.scattered AND NOT o.scattered
    GROUP BY e.event_id, e.trace_id
),
repeats AS (
    SELECT event_id, trace_id, kept_id, chained AND gist <> kept_gist AS conflict
    FROM same_record
    WHERE event_id <> kept_id
    UNION ALL
    SELECT event_id, trace_id, kept_id, FALSE AS conflict FROM converted
),
unledgered AS (
    SELECT DISTINCT response_id FROM all_events WHERE response_id IS NOT NULL AND tree_id IS NULL
),
same_response AS (
    -- What a ledger paid for is never dropped, since some servers reuse their ids.
    SELECT
        e.event_id, e.trace_id, e.span_id, e.type, e.tree_id,
        first_value(e.event_id) OVER (
            PARTITION BY e.response_id, e.type,
                -- Ollama draws its ids from 999 numbers.
                CASE WHEN length(e.response_id) < 13 AND e.response_id LIKE 'chatcmpl-%'
                    THEN e.input_tokens * 100003 + e.output_tokens END
            ORDER BY e.tree_id IS NULL, NOT e.chained, e.output_tokens DESC NULLS LAST,
                e.cache_read_tokens DESC NULLS LAST, e.cost_usd IS NULL, e.preference NULLS LAST,
                e.time_ns NULLS LAST, e.trace_id NULLS LAST, e.span_id, e.event_id
        ) AS kept_id
    FROM sourced_events e
    SEMI JOIN unledgered u ON e.response_id = u.response_id
    ANTI JOIN repeats r ON e.event_id = r.event_id
),
copied AS (
    SELECT * FROM same_response WHERE event_id <> kept_id AND tree_id IS NULL
),
found AS (
    SELECT * FROM repeats
    UNION ALL
    SELECT event_id, trace_id, kept_id, FALSE AS conflict FROM copied
    UNION ALL
    -- Without its usage, a request would look unanswered.
    SELECT e.event_id, e.trace_id, c.kept_id, FALSE AS conflict
    FROM all_events e
    JOIN copied c ON e.trace_id = c.trace_id AND e.span_id = c.span_id AND c.type = 'usage'
    JOIN all_events k ON k.event_id = c.kept_id
    WHERE e.type = 'model.request'
        AND (k.trace_id IS DISTINCT FROM c.trace_id OR k.span_id <> c.span_id)
)
SELECT event_id, trace_id, min(kept_id) AS kept_id, bool_or(conflict) AS conflict
FROM found
GROUP BY event_id, trace_id
