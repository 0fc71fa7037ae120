-- Each amount, once, with the keys that it can be grouped by.
WITH amounts AS (
    SELECT * FROM call_charges
    UNION ALL
    SELECT
        coalesce(r.final_id, r.run), c.agent_id, r.span_id, coalesce(r.end_ns, r.start_ns), 'agent',
        c.basis, c.usd, c.unknown_max_usd, c.calls, r.model, NULL, NULL, NULL, NULL, NULL, NULL,
        NULL, NULL, r.source_id, r.line, NULL, NULL, NULL, NULL, NULL
    FROM agent_charges c
    JOIN runs r ON c.agent_id = r.run
)
SELECT
    a.trace_id, c.span_id, a.tree_id, c.agent_id, a.agent, c.time_ns, c.unit, c.basis, c.usd,
    c.unknown_max_usd, c.calls, c.model, c.provider, c.response_id, c.price_source,
    c.input_tokens, c.output_tokens, c.cache_read_tokens, c.cache_write_tokens,
    coalesce(c.incomplete, FALSE) AS incomplete, a.outcome, a.task, a.definition, a.project,
    a.principal, a.labels, c.event_id, s.file, c.line,
    coalesce(c.list_usd, d.list_usd, c.usd) AS list_usd, c.price_certainty, c.price_advice,
    c.cache_write_1h_tokens, c.reasoning_tokens, d.input_audio_tokens, d.cache_audio_read_tokens,
    d.output_audio_tokens, d.input_image_tokens, d.cache_image_read_tokens, d.output_image_tokens,
    d.web_searches, d.file_searches, d.also_billed, d.service_tier, d.speed, d.region
FROM amounts c
JOIN all_lineage a ON c.agent_id = a.agent_id
JOIN sources s ON c.source_id = s.source_id
LEFT JOIN billing_details d ON c.event_id = d.event_id
