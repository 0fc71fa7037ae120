-- Each amount, once, with the keys that it can be grouped by.
WITH amounts AS (
    SELECT *, event_id AS doubt_id FROM call_charges
    UNION ALL
    SELECT
        coalesce(r.final_id, r.run), c.agent_id, r.span_id, coalesce(r.end_ns, r.start_ns), 'agent',
        c.basis, c.usd, c.unknown_max_usd, c.calls, r.model, NULL, NULL, NULL, NULL, NULL, NULL,
        NULL, NULL, r.source_id, r.line, NULL, NULL, NULL, NULL, NULL,
        c.doubt_id
    FROM agent_charges c
    JOIN runs r ON c.agent_id = r.run
),
damaged AS (
    SELECT DISTINCT source_id FROM read_problems WHERE skipped
),
converted AS (
    SELECT event_id FROM all_events WHERE unused_lines
),
judged AS (
    SELECT
        c.* EXCLUDE (basis, usd, unknown_max_usd),
        CASE WHEN h.usd IS NULL THEN c.basis ELSE 'stated' END AS basis,
        coalesce(h.usd, c.usd) AS usd,
        CASE WHEN h.usd IS NULL THEN c.unknown_max_usd END AS unknown_max_usd,
        CASE WHEN h.usd IS NOT NULL THEN h.statement END AS shared_by,
        CASE WHEN h.usd IS NOT NULL THEN h.sharers END AS sharers,
        h.excess_usd,
        -- A ledger that took a discount off says what the list's price was.
        $has_discount AND (c.basis = 'stated' OR h.usd IS NOT NULL) AND coalesce(h.usd, c.usd) > 0
            AND c.list_usd IS NULL AND leaning(c.price_certainty) < 2
            AND (c.model IS NULL OR list_contains($discounted, concat_ws(' ', c.provider, c.model)))
            AS undiscounted,
        x.source_id IS NOT NULL OR v.event_id IS NOT NULL AS unused_lines,
        CASE WHEN h.excess_usd IS NULL THEN d.doubt ELSE concat_ws(' ', d.doubt, 'source_total') END
            AS doubt,
        CASE WHEN h.excess_usd IS NULL OR d.advice IS NOT NULL THEN d.advice ELSE
            'A log states a higher cost than its calls come to at list prices: it leaves calls '
            || 'out, or a file is missing. `audit` names it.' END AS advice,
        leaning(c.price_certainty) | leaning(d.certainty) | CASE
            WHEN coalesce(h.usd, c.usd) IS NULL THEN 5
            WHEN c.incomplete AND c.basis = 'priced' THEN 1
            WHEN h.excess_usd IS NOT NULL THEN 1 ELSE 0
        END AS flags
    FROM amounts c
    LEFT JOIN shares h ON c.event_id = h.event_id
    -- A stated cost has in it what the log's own counts leave out.
    LEFT JOIN doubts d ON c.doubt_id = d.event_id AND (h.usd IS NULL OR d.doubt <> 'source_total')
    LEFT JOIN damaged x ON c.source_id = x.source_id
    LEFT JOIN converted v ON c.event_id = v.event_id
)
SELECT
    a.trace_id, c.span_id, a.tree_id, c.agent_id, a.agent, c.time_ns, c.unit, c.basis, c.usd,
    c.unknown_max_usd, c.calls, c.model, c.provider, c.response_id, c.price_source,
    c.input_tokens, c.output_tokens, c.cache_read_tokens, c.cache_write_tokens,
    coalesce(c.incomplete, FALSE) AS incomplete, a.outcome, a.task, a.definition, a.project,
    a.principal, a.labels, c.event_id, s.file, c.line,
    coalesce(c.list_usd, d.list_usd, c.usd) AS list_usd,
    CASE WHEN c.undiscounted THEN certainty_of(leaning(c.price_certainty) | 2, c.usd)
        ELSE c.price_certainty END AS price_certainty,
    CASE WHEN c.undiscounted THEN concat_ws(
        chr(10), c.price_advice, 'Your discount does not come off a cost that a log states, and '
            || 'most programs state list prices. `query doubted` gives the amount.'
    ) ELSE c.price_advice END AS price_advice,
    c.cache_write_1h_tokens, c.reasoning_tokens, d.input_audio_tokens, d.cache_audio_read_tokens,
    d.output_audio_tokens, d.input_image_tokens, d.cache_image_read_tokens, d.output_image_tokens,
    d.web_searches, d.file_searches, d.also_billed, d.service_tier, d.speed, d.region,
    certainty_of(
        c.flags | CASE WHEN c.unused_lines THEN 1 ELSE 0 END
            | CASE WHEN c.undiscounted THEN 2 ELSE 0 END, c.usd
    ) AS certainty,
    CASE WHEN c.unused_lines THEN concat_ws(' ', c.doubt, 'unused_lines') ELSE c.doubt END AS doubt,
    CASE WHEN c.unused_lines THEN concat_ws(
        chr(10), c.advice, 'Some lines of a log could not be used. `audit` of that log names them.'
    ) ELSE c.advice END AS advice,
    c.excess_usd, c.shared_by, c.sharers, s.format AS source
FROM judged c
JOIN all_lineage a ON c.agent_id = a.agent_id
JOIN sources s ON c.source_id = s.source_id
LEFT JOIN billing_details d ON c.event_id = d.event_id
