-- Lines of a stream in, rows of `events` out. A line that needs more than this is marked `odd`,
-- goes through records.py, and comes back here with $cleaned set. Where `data` is not wanted, a
-- line that needs only an outcome or a code gets a `wording`, and each wording is classified once.
WITH parsed AS (
    SELECT *, json_transform(CASE WHEN $all_json OR json_valid(text) THEN text END, $shape) AS record
    FROM lines
    WHERE text <> chr(10)
),
enveloped AS (
    SELECT * EXCLUDE (record), unnest(record) FROM parsed
),
fields AS (
    SELECT * EXCLUDE (data), $unseen AS has_unseen, $inside$absent FROM enveloped
),
typed AS (
    SELECT
        *,
        $time_ns AS time_ns,
        traceId <> '' AND spanId <> '' AS traced,
        NOT $cleaned AND (
            ("type" IN ('subagent.final', 'final') AND coalesce(outcome, '') = '')
            OR "type" = 'error'
            OR ("type" = 'tool.call' AND policy = 'denied' AND coalesce(code, '') = '')
            OR ("type" = 'tool.result' AND executed IS NULL AND starts_with(preview, '{"denied":'))
        ) AS unclassified
    FROM fields
)
SELECT
    (source_id::BIGINT << $position_bits) + "position" AS event_id,
    source_id,
    line,
    CASE WHEN $hashes THEN coalesce(line_hash, sha256(text)) END AS line_hash,
    prev,
    secrets,
    try_cast("sequence" AS BIGINT) AS "sequence",
    time_ns,
    "type",
    CASE WHEN traced THEN lower(traceId) END AS trace_id,
    CASE WHEN traced THEN lower(spanId) END AS span_id,
    CASE WHEN traced AND parentSpanId NOT IN ('', '0000000000000000') THEN lower(parentSpanId) END
        AS parent_span_id,
    CASE WHEN runId <> '' THEN lower(runId) END AS run_id,
    CASE WHEN turnId <> '' THEN lower(turnId) END AS turn_id,
    CASE WHEN treeId <> '' THEN lower(treeId) END AS tree_id,
    CASE WHEN parentRunId <> '' THEN lower(parentRunId) END AS parent_run_id,
    CASE WHEN $data THEN coalesce(data, '{}') END AS data,
    $columns
    $title AS title,
    CASE WHEN costKnown IS DISTINCT FROM 'false'
        THEN try_cast(coalesce(totalUSD, costUSD) AS DECIMAL(18, 9)) END AS cost_usd,
    CASE WHEN $cleaned THEN try_cast(pricedUSD AS DECIMAL(18, 9)) END AS priced_usd,
    CASE WHEN traced IS NOT TRUE THEN coalesce(nullif(callId, ''), iteration) END AS step,
    CASE
        WHEN $cleaned THEN NULL
        WHEN "type" IS NULL OR "type" NOT IN $types
            OR schemaVersion <> '1'
            OR time_ns IS NULL
            OR (unclassified AND $data)
            OR ($data AND "type" = 'tool.call' AND treeId IS NULL)
            OR pricedUSD IS NOT NULL OR has_unseen
            OR regexp_matches(coalesce(title, description), $secret_hint)
            OR ($descriptions AND unclassified IS NOT TRUE
                AND regexp_matches(reason, $secret_hint || '|://\S*[?#]'))
            OR $bad_numbers
            -- With no field that we know, data may be no object at all.
            OR ("type" = 'usage' AND model IS NULL AND promptTokens IS NULL)
            OR ($data AND NOT regexp_matches(data, $plain_data))
            OR ($data AND coalesce(suspect::BOOLEAN, regexp_matches(data, $secret_hint)))
            THEN rtrim(text, chr(10))
    END AS odd,
    CASE WHEN unclassified AND NOT $data THEN concat(
        "type", '|', refused, '|', cancelled, '|', budgetExceeded, '|', argumentsWithheld, '|',
        try_cast(costUSD AS DOUBLE) = 0, '|', iterations = '0', '|', hex(code), '|', reason
    ) END AS wording
FROM typed
