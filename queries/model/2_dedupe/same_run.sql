-- What a program printed has sums for the calls that it does not show, and no ids for them. These
-- are the ones that give way to a ledger or a trace. `ground` says how that is known for their run:
-- by the 'id' of a call that was shown, by equal 'tokens', or only by its 'conversation'.
WITH sums AS (
    SELECT
        s.trace_id, s.statement, sum(s.input_tokens) AS input_tokens,
        sum(s.output_tokens) AS output_tokens,
        count(s.response_id) = 0 OR bool_or(s.may_hold_earlier) AS may_be_elsewhere,
        min(CASE WHEN NOT k.stands_in THEN m.kept_id END) AS kept_id,
        min(CASE WHEN NOT k.stands_in THEN k.trace_id END) AS witness
    FROM summed_calls s
    ANTI JOIN repeated_records r ON s.event_id = r.event_id
    LEFT JOIN same_call m ON s.event_id = m.event_id
    LEFT JOIN sourced_events k ON m.kept_id = k.event_id
    GROUP BY s.trace_id, s.statement
),
unmatched AS (
    SELECT * FROM sums WHERE kept_id IS NULL AND may_be_elsewhere
),
others AS (
    SELECT e.*
    FROM sourced_events e
    WHERE (e.scattered OR e.tree_id IS NOT NULL) AND EXISTS (SELECT 1 FROM unmatched)
),
named AS (
    -- A trace names its conversation on its top agent or by its own id, and a ledger on each call.
    SELECT e.trace_id, min(coalesce(e.conversation_id, s.trace_id)) AS conversation_id
    FROM others e
    LEFT JOIN (SELECT DISTINCT trace_id FROM sums) s ON e.trace_id = s.trace_id
    WHERE e.type = 'turn.start'
    GROUP BY e.trace_id
),
counted AS (
    SELECT
        coalesce(m.kept_id, e.event_id) AS event_id,
        min(replace(lower(coalesce(e.conversation_id, n.conversation_id)), '-', '')) AS conversation
    FROM others e
    ANTI JOIN repeated_records r ON e.event_id = r.event_id
    LEFT JOIN same_call m ON e.event_id = m.event_id
    LEFT JOIN named n ON e.trace_id = n.trace_id
    WHERE e.type = 'usage' AND e.input_tokens > 0
    GROUP BY coalesce(m.kept_id, e.event_id)
),
recorded AS (
    SELECT
        e.trace_id, c.conversation, min(e.event_id) AS kept_id, sum(e.input_tokens) AS input_tokens,
        sum(e.output_tokens) AS output_tokens
    FROM all_events e
    JOIN counted c ON e.event_id = c.event_id
    GROUP BY e.trace_id, c.conversation
),
spare AS (
    -- What those records hold beyond the runs that an id has tied to them.
    SELECT
        r.kept_id, r.conversation, r.input_tokens - coalesce(sum(s.input_tokens), 0) AS input_tokens,
        r.output_tokens - coalesce(sum(s.output_tokens), 0) AS output_tokens
    FROM recorded r
    LEFT JOIN sums s ON r.trace_id = s.witness AND coalesce(r.conversation, s.trace_id) = s.trace_id
    GROUP BY r.kept_id, r.conversation, r.input_tokens, r.output_tokens
),
alike AS (
    -- Like runs pair off: the first with the first.
    SELECT
        u.trace_id, u.statement, s.kept_id,
        row_number() OVER (PARTITION BY s.kept_id ORDER BY u.trace_id, u.statement)
            = row_number() OVER (
                PARTITION BY u.trace_id, u.statement ORDER BY s.conversation NULLS LAST, s.kept_id
            ) AS is_pair
    FROM unmatched u
    JOIN spare s ON u.input_tokens = s.input_tokens AND u.output_tokens = s.output_tokens
    WHERE s.input_tokens > 0 AND coalesce(s.conversation, u.trace_id) = u.trace_id
),
paired AS (
    SELECT trace_id, statement, kept_id FROM alike WHERE is_pair
),
unpaired AS (
    SELECT
        s.conversation, min(s.kept_id) AS kept_id, sum(s.input_tokens) AS input_tokens,
        sum(s.output_tokens) AS output_tokens
    FROM spare s
    ANTI JOIN paired p ON s.kept_id = p.kept_id
    GROUP BY s.conversation
),
grounds AS (
    SELECT trace_id, statement, kept_id, 'id' AS ground FROM sums WHERE kept_id IS NOT NULL
    UNION ALL
    SELECT trace_id, statement, kept_id, 'tokens' FROM paired
    UNION ALL
    -- Several runs may be in one record, and one run in several.
    SELECT
        u.trace_id, u.statement, s.kept_id,
        CASE WHEN sum(u.input_tokens) OVER whole = s.input_tokens
            AND sum(u.output_tokens) OVER whole = s.output_tokens THEN 'tokens' ELSE 'conversation' END
    FROM unmatched u
    ANTI JOIN paired p ON u.trace_id = p.trace_id AND u.statement = p.statement
    JOIN unpaired s ON u.trace_id = s.conversation AND s.input_tokens > 0
    WINDOW whole AS (PARTITION BY u.trace_id)
)
SELECT s.event_id, s.trace_id, g.kept_id, g.ground
FROM summed_calls s
JOIN grounds g ON s.trace_id = g.trace_id AND s.statement = g.statement
WHERE s.response_id IS NULL
