-- The events that are another's very record: from a second copy of a file, or from its conversion.
WITH alike AS (
    -- Cheap to find, and every repeated record is among these.
    SELECT hash(span_id, time_ns) AS digest FROM all_events GROUP BY 1 HAVING count(*) > 1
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
    SEMI JOIN alike a ON hash(e.span_id, e.time_ns) = a.digest
),
same_record AS (
    -- With no span to tell them apart, two records are one only if they say the same.
    SELECT
        event_id, trace_id, chained, gist,
        first_value(event_id) OVER copies AS kept_id,
        first_value(gist) OVER copies AS kept_gist
    FROM compared
    WINDOW copies AS (
        PARTITION BY trace_id, span_id, type, sequence, time_ns, stands_in,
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
    UNION ALL
    -- So does what a program printed of a conversation whose log is here.
    SELECT e.event_id, e.trace_id, l.kept_id
    FROM sourced_events e
    JOIN (
        SELECT trace_id, min(event_id) AS kept_id
        FROM sourced_events
        WHERE NOT scattered AND NOT stands_in
            AND trace_id IN (SELECT trace_id FROM sourced_events WHERE stands_in)
        GROUP BY trace_id
    ) l ON e.trace_id = l.trace_id
    WHERE e.stands_in
)
SELECT event_id, trace_id, kept_id, chained AND gist <> kept_gist AS conflict
FROM same_record
WHERE event_id <> kept_id
UNION ALL
SELECT event_id, trace_id, kept_id, FALSE AS conflict FROM converted
UNION ALL
SELECT event_id, trace_id, held_by, FALSE AS conflict FROM summed_calls WHERE held_by IS NOT NULL
