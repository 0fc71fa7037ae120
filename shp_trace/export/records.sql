-- Every record that makes a span, as JSON, in the order in which spans are written. The first
-- record of a span also brings what only the model knows of that span.
-- `span_records` and `regrouped` come from the mapping's own file.
costs AS (
    SELECT
        trace_id, span_id, min(basis) AS basis, CAST(sum(usd) AS DOUBLE) AS usd,
        CAST(sum(unknown_max_usd) AS DOUBLE) AS unknown_max_usd
    FROM all_charges
    GROUP BY ALL
),
owned AS (
    SELECT
        p.event_id, p.trace_id, p.span_id, p.parent_span_id, p.type, p.time_ns, p.sequence, p.data,
        p.run_id, p.turn_id, p.tree_id, p.parent_run_id, p.format,
        CASE WHEN m.event_id IS NULL THEN s.parent_span_id ELSE m.parent_span_id END AS parent_id,
        coalesce(m.span_id, p.span_id) AS own_id, coalesce(m.start_ns, s.start_ns) AS start_ns,
        coalesce(m.first_id, s.event_id) AS first_id,
        coalesce(o.run, a.run, b.run) AS run, o.run IS NOT NULL AS is_run
    FROM span_records p
    LEFT JOIN regrouped m ON p.event_id = m.event_id
    LEFT JOIN all_spans s ON p.trace_id = s.trace_id AND p.span_id = s.span_id
    LEFT JOIN runs o ON p.trace = o.trace AND p.span = o.span
    LEFT JOIN runs a ON p.trace = a.trace AND CASE WHEN o.run IS NULL THEN p.parent END = a.span
    LEFT JOIN runs b ON p.trace = b.trace
        AND CASE WHEN o.run IS NULL AND a.run IS NULL THEN p.run_key END = b.run_key
    WHERE p.trace_id IS NOT NULL AND p.time_ns IS NOT NULL
        AND ($whole OR p.trace_id IN (SELECT trace_id FROM trees_in_scope))
)
SELECT
    '[' || concat_ws(
        ',', to_json(p.trace_id), to_json(p.own_id), to_json(coalesce(p.parent_id, '')),
        to_json(p.type), p.time_ns,
        CASE WHEN k.fields IS NULL THEN p.data ELSE json_merge_patch(p.data, k.fields) END,
        to_json([
            p.run_id, p.turn_id, p.tree_id, p.parent_run_id, nullif(p.span_id, p.own_id),
            CASE WHEN p.span_id <> p.own_id THEN p.parent_span_id END
        ]),
        CASE WHEN p.event_id = p.first_id THEN json_array(
            CASE WHEN NOT p.is_run OR r.run <> r.agent_id THEN g.agent END,
            CASE WHEN p.is_run THEN r.outcome END,
            CASE WHEN p.is_run THEN r.code END,
            c.basis, c.usd, c.unknown_max_usd,
            -- A turn that has yet to end may yet state one cost for all its calls.
            coalesce(r.kind = 'turn' AND r.outcome = 'unfinished' AND r.start_id IS NOT NULL
                AND p.format IN (SELECT format FROM formats WHERE appendable), FALSE)
        ) END
    ) || ']' AS record,
    p.first_id AS span
FROM owned p
LEFT JOIN runs r ON p.run = r.run
LEFT JOIN runs g ON r.agent_id = g.run
LEFT JOIN costs c ON p.trace_id = c.trace_id AND p.own_id = c.span_id
LEFT JOIN carried k ON p.event_id = k.event_id
ORDER BY p.start_ns, p.first_id, p.time_ns, p.sequence, p.event_id
