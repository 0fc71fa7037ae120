-- What no call accounts for: a child with none on record, and whatever a child or a ledger states
-- beyond the calls that are in the input.
WITH spent AS (
    SELECT agent_id, sum(usd) AS usd, count(*) = count(CASE WHEN basis = 'stated' THEN 1 END) AS exact
    FROM call_charges
    GROUP BY agent_id
),
facts AS (
    SELECT
        a.*, s.usd AS spent_usd, s.exact, f.cost_step_usd, d.event_id AS doubt_id, d.certainty,
        a.kind = 'dispatch' AND s.agent_id IS NULL AND o.trace_id IS NULL
            AND coalesce(a.outcome, '') NOT IN ('refused', 'replayed')
            AND coalesce(a.code, '') <> 'cancelled_before_start' AS has_no_calls
    FROM all_lineage a
    LEFT JOIN spent s ON a.agent_id = s.agent_id
    LEFT JOIN copying_agents o ON a.trace_id = o.trace_id AND a.span_id = o.span_id
    LEFT JOIN doubts d ON a.start_id = d.event_id
    LEFT JOIN formats f ON a.format = f.format
),
books AS (
    -- An agent with no charge, gap, doubt or stated cost, such as one refused, adds nothing below.
    SELECT *
    FROM facts
    WHERE exact IS NOT NULL OR has_no_calls OR doubt_id IS NOT NULL OR stated_usd > 0
),
tree_books AS (
    SELECT
        trace_id, tree_id,
        sum(CASE WHEN kind <> 'tree' THEN greatest(spent_usd, stated_usd) ELSE spent_usd END) AS usd,
        bool_and(coalesce(exact, NOT has_no_calls OR stated_usd IS NOT NULL)) AS exact
    FROM books
    GROUP BY trace_id, tree_id
),
amounts AS (
    SELECT
        agent_id, 'stated' AS basis, stated_usd AS usd, NULL AS most, stated_iterations AS calls,
        CAST(NULL AS BIGINT) AS doubt_id
    FROM books
    WHERE has_no_calls AND stated_usd > 0
    UNION ALL
    SELECT agent_id, 'unknown', NULL, nullif(stated_unknown_usd, 0), 0, doubt_id
    FROM books
    WHERE has_no_calls AND (stated_usd IS NULL OR stated_unknown_usd > 0)
    UNION ALL
    -- Its reader doubts it. A doubt that is not of missing spend has no amount to leave out.
    SELECT
        agent_id, CASE WHEN certainty = 'at_least' THEN 'unknown' ELSE 'stated' END,
        CASE WHEN certainty <> 'at_least' THEN 0 END, NULL, 0, doubt_id
    FROM books
    WHERE doubt_id IS NOT NULL
        AND NOT (has_no_calls AND (stated_usd IS NULL OR coalesce(stated_unknown_usd, 0) > 0))
    UNION ALL
    SELECT agent_id, 'unknown', NULL, stated_usd - spent_usd, 0, NULL
    FROM books
    WHERE kind = 'dispatch' AND exact AND stated_usd - spent_usd > cost_step_usd
    UNION ALL
    SELECT b.agent_id, 'unknown', NULL, b.stated_usd - coalesce(t.usd, 0), 0, NULL
    FROM books b
    JOIN tree_books t ON b.trace_id = t.trace_id AND b.tree_id = t.tree_id
    WHERE b.kind = 'tree' AND t.exact AND b.stated_usd - coalesce(t.usd, 0) > b.cost_step_usd
)
SELECT
    agent_id, basis, CAST(usd AS DECIMAL(18, 9)) AS usd,
    CAST(most AS DECIMAL(18, 9)) AS unknown_max_usd, CAST(coalesce(calls, 0) AS BIGINT) AS calls,
    doubt_id
FROM amounts
