-- Fields to add to a record, so that spans are as sure as their log was. Each stands for something
-- that makes no span: a line that was not read, a copy of a call, a price list.
WITH damaged AS (
    SELECT s.file
    FROM read_problems p
    JOIN files s USING (source_id)
    LEFT JOIN (SELECT source_id, max(line) AS line FROM all_events GROUP BY 1) e USING (source_id)
    -- A last line that is still being written is read whole by the next run.
    WHERE p.skipped AND NOT ($resumable AND p.line > coalesce(e.line, 0))
),
lost AS (
    SELECT EXISTS (SELECT 1 FROM damaged)
        OR EXISTS (SELECT 1 FROM all_charges WHERE trace_id IS NULL OR time_ns IS NULL) AS found
),
bearer AS (
    -- A loss that no amount bears is put on the last one, or the total would look exact.
    SELECT arg_max(event_id, (time_ns, trace_id, span_id)) AS event_id
    FROM all_charges
    WHERE (SELECT found FROM lost) AND trace_id IS NOT NULL AND time_ns IS NOT NULL
        AND ($whole OR trace_id IN (SELECT trace_id FROM trees_in_scope))
    HAVING NOT coalesce(bool_or(file IN (SELECT file FROM damaged)), FALSE)
),
found AS (
    SELECT event_id, TRUE AS unusedLines FROM all_charges SEMI JOIN damaged USING (file)
    UNION ALL BY NAME
    SELECT event_id, TRUE AS unusedLines FROM bearer
    UNION ALL BY NAME
    SELECT
        event_id, price_certainty AS priceCertainty, price_advice AS priceAdvice,
        CAST(nullif(list_usd, usd) AS DOUBLE) AS listUSD
    FROM all_charges
    WHERE price_advice IS NOT NULL OR (basis = 'priced' AND list_usd <> usd)
    UNION ALL BY NAME
    SELECT coalesce(a.start_id, a.final_id) AS event_id, TRUE AS countedElsewhere
    FROM runs a
    SEMI JOIN copying_agents o ON a.trace = o.trace_id AND a.span_id = o.span_id
    ANTI JOIN all_charges c ON a.agent_id = c.agent_id AND c.unit <> 'agent'
    WHERE a.kind = 'dispatch'
    UNION ALL BY NAME
    SELECT event_id, doubt, certainty, advice FROM doubts SEMI JOIN shortfalls USING (event_id)
)
SELECT
    event_id,
    json_merge_patch('{}', to_json({
        unusedLines: max(unusedLines), countedElsewhere: max(countedElsewhere),
        priceCertainty: max(priceCertainty), priceAdvice: max(priceAdvice), listUSD: max(listUSD),
        doubt: max(doubt), certainty: max(certainty), advice: max(advice)
    })) AS fields
FROM found
GROUP BY event_id
