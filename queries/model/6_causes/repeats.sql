-- The model calls that did what their agent had done before. `tool` is null where the call itself
-- came again: the same count of tokens in and out, twice running.
WITH answers AS (
    SELECT trace_id, span_id, min(data ->> '$.length') AS length
    FROM all_events
    WHERE type = 'tool.result'
    GROUP BY trace_id, span_id
),
keyed AS (
    SELECT
        t.event_id, t.agent_id, t.time_ns, t.tool,
        -- A stream has no `repeatOf`. There, reads of one thing are alike if their arguments and
        -- their answers are as long.
        coalesce(
            e.data ->> '$.repeatOf',
            CASE WHEN t.access IN ('read', 'url') THEN t.resource || ' ' || coalesce(r.length, '')
                || ' ' || (e.data ->> '$.argumentsLength') END,
            t.span_id
        ) AS alike,
        -- After a new write, the same call may have another answer.
        count(CASE WHEN t.access = 'write' AND (e.data ->> '$.repeatOf') IS NULL THEN 1 END)
            OVER (PARTITION BY t.agent_id ORDER BY t.time_ns, t.event_id) AS writes
    FROM all_tool_calls t
    JOIN all_events e ON t.event_id = e.event_id
    LEFT JOIN answers r ON t.trace_id = r.trace_id AND t.span_id = r.span_id
),
numbered AS (
    SELECT
        *, count(*) OVER (PARTITION BY agent_id, tool, alike, writes) AS times,
        row_number() OVER (PARTITION BY agent_id, tool, alike, writes ORDER BY time_ns, event_id) AS nth
    FROM keyed
    WHERE alike IS NOT NULL
),
moments AS (
    SELECT agent_id, time_ns, event_id, 0 AS is_tool, CAST(NULL AS VARCHAR) AS tool, FALSE AS again
    FROM all_charges
    WHERE unit = 'call'
    UNION ALL
    -- Twice may be a fair retry.
    SELECT agent_id, time_ns, event_id, 1, tool, times >= 3 AND nth > 1 FROM numbered
),
-- A tool call belongs to the last model call before it.
rounds AS (
    SELECT
        *, sum(1 - is_tool) OVER (PARTITION BY agent_id ORDER BY time_ns, is_tool, event_id) AS round
    FROM moments
),
found AS (
    SELECT min(CASE WHEN is_tool = 0 THEN event_id END) AS event_id, min(tool) AS tool
    FROM rounds
    WHERE round > 0
    GROUP BY agent_id, round
    HAVING sum(is_tool) > 0 AND count(CASE WHEN again THEN 1 END) = sum(is_tool)
    UNION ALL
    SELECT c.event_id, NULL
    FROM all_charges c
    JOIN call_steps s ON c.event_id = s.event_id AND c.unit = 'call'
    WHERE c.input_tokens = s.last_input AND c.output_tokens = s.last_output
)
SELECT event_id, min(tool) AS tool FROM found GROUP BY event_id
