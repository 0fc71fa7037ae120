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
    -- What is null is left out, since `||` gives null and `concat` skips it.
    concat(
        '{"type":', to_json(p.type),
        ',"run_id":' || to_json(p.run_id), ',"turn_id":' || to_json(p.turn_id),
        ',"tree_id":' || to_json(p.tree_id), ',"parent_run_id":' || to_json(p.parent_run_id),
        CASE WHEN p.span_id <> p.own_id THEN concat(
            ',"recorded_span_id":', to_json(p.span_id),
            ',"recorded_parent_id":' || to_json(p.parent_span_id)
        ) END,
        CASE WHEN p.event_id = p.first_id THEN concat(
            CASE WHEN NOT p.is_run OR r.run <> r.agent_id THEN ',"caller":' || to_json(g.agent) END,
            CASE WHEN p.is_run
                THEN concat(',"outcome":' || to_json(r.outcome), ',"code":' || to_json(r.code)) END,
            ',"basis":' || to_json(c.basis), ',"usd":' || to_json(c.usd),
            ',"unknown_max_usd":' || to_json(c.unknown_max_usd),
            -- A turn that has yet to end may yet state one cost for all its calls.
            ',"in_open_turn":', coalesce(
                r.kind = 'turn' AND r.outcome = 'unfinished' AND r.start_id IS NOT NULL
                AND p.format IN (SELECT format FROM formats WHERE appendable), FALSE
            )
        ) END,
        ',"data":',
        CASE WHEN k.fields IS NULL THEN p.data ELSE json_merge_patch(p.data, k.fields) END, '}'
    ) AS record,
    greatest(p.time_ns, 0) AS time_ns,  -- OTLP has no time before 1970.
    p.trace_id AS trace, p.own_id AS span, coalesce(p.parent_id, '') AS parent
FROM owned p
LEFT JOIN runs r ON p.run = r.run
LEFT JOIN runs g ON r.agent_id = g.run
LEFT JOIN costs c ON p.trace_id = c.trace_id AND p.own_id = c.span_id
LEFT JOIN carried k ON p.event_id = k.event_id
ORDER BY p.start_ns, p.first_id, p.time_ns, p.sequence, p.event_id
