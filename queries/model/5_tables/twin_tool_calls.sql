-- A ledger's tool calls that one of its `twins` logged too. Only the log knows whether they ran.
WITH both_sides AS (
    SELECT trace_id, span_id, twin_id, FALSE AS ledgered FROM twins
    UNION
    SELECT twin_trace_id, twin_span_id, twin_id, TRUE FROM twins
),
asked AS (
    SELECT
        r.event_id, r.time_ns, a.twin_id, a.ledgered, r.data ->> '$.callId' AS call_id,
        r.data ->> '$.tool' AS tool,
        concat_ws(' ', r.data ->> '$.resource', r.data ->> '$.command') AS touched
    FROM all_records r
    JOIN both_sides a ON r.trace_id = a.trace_id AND r.parent_span_id = a.span_id
    WHERE r.type = 'tool.call'
),
keyed AS (
    -- Gemini's API gives a call no id, so each side makes up its own.
    SELECT
        *,
        CASE WHEN count(*) OVER (PARTITION BY twin_id, call_id)
            > count(*) OVER (PARTITION BY twin_id, call_id, ledgered) THEN call_id ELSE touched END
            AS which
    FROM asked
),
numbered AS (
    SELECT
        event_id, ledgered,
        row_number() OVER (PARTITION BY twin_id, tool, which, ledgered ORDER BY time_ns, event_id) AS nth,
        count(CASE WHEN NOT ledgered THEN 1 END) OVER (PARTITION BY twin_id, tool, which) AS logged
    FROM keyed
)
SELECT event_id FROM numbered WHERE ledgered AND nth <= logged
