-- Tool calls that reuse an id are recorded on one span. For each record on or under such a span,
-- this says which of those calls it belongs to, from 1.
WITH reused AS (
    SELECT trace, span, count(*) AS calls
    FROM placed
    WHERE type = 'tool.call'
    GROUP BY trace, span
    HAVING count(*) > 1
),
members AS (
    SELECT p.event_id, p.type, p.time_ns, p.sequence, p.data, u.trace, u.span, u.calls
    FROM placed p
    JOIN reused u ON p.trace = u.trace
        AND CASE WHEN p.type IN ('tool.call', 'tool.result') THEN p.span ELSE p.parent END = u.span
    WHERE p.type LIKE 'tool.%' OR p.type LIKE 'mcp.%'
),
counted AS (
    SELECT
        *,
        sum(CASE WHEN type = 'tool.call' THEN 1 ELSE 0 END) OVER so_far AS calls_so_far,
        sum(CASE WHEN type = 'tool.result' THEN 1 ELSE 0 END) OVER so_far AS results_so_far,
        sum(CASE WHEN type = 'tool.result' THEN 1 ELSE 0 END) OVER (PARTITION BY trace, span) AS results
    FROM members
    WINDOW so_far AS (
        PARTITION BY trace, span ORDER BY time_ns, sequence, event_id ROWS UNBOUNDED PRECEDING
    )
)
SELECT
    event_id,
    CAST(greatest(1, least(calls, CASE
        WHEN type = 'tool.result' AND results = calls THEN results_so_far
        -- This verdict is written before its call.
        WHEN type = 'tool.decision' AND (data ->> '$.phase') = 'Pre' THEN calls_so_far + 1
        ELSE calls_so_far
    END)) AS BIGINT) AS nth
FROM counted
