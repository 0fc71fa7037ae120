-- Each result of a tool call that has an earlier one.
WITH repeated AS (
    SELECT trace, span FROM placed WHERE type = 'tool.result' GROUP BY trace, span HAVING count(*) > 1
),
numbered AS (
    SELECT
        p.event_id,
        row_number() OVER (
            PARTITION BY p.trace, p.span, u.nth ORDER BY p.time_ns, p.sequence, p.event_id
        ) AS place
    FROM placed p
    SEMI JOIN repeated r ON p.trace = r.trace AND p.span = r.span
    LEFT JOIN reused_spans u ON p.event_id = u.event_id
    WHERE p.type = 'tool.result'
)
SELECT event_id FROM numbered WHERE place > 1
