-- What the end of a tree or a child counts is what the records show.
WITH shown AS (
    SELECT
        agent_id, count(CASE WHEN type = 'tool.call' THEN 1 END) AS tool_calls,
        sum(CASE WHEN type = 'usage' THEN unknown_usd END) AS unknown_usd,
        -- A retry repeats its iteration's number, and an invoker that is not metered reports a count.
        count(DISTINCT CASE WHEN type = 'model.request' THEN data ->> '$.iteration' END)
            + coalesce(sum(CASE WHEN type = 'usage' THEN iterations END), 0) AS iterations
    FROM own_work /* hash the right side */
    GROUP BY agent_id
),
own AS (
    SELECT
        a.*, coalesce(s.tool_calls, 0) AS tool_calls, coalesce(s.unknown_usd, 0) AS unknown_usd,
        coalesce(s.iterations, 0) AS iterations
    FROM own_agents a
    LEFT JOIN shown s ON a.agent_id = s.agent_id
),
counted AS (
    SELECT
        trace_id, span_id, file, line, agent, closing, stated_iterations, stated_unknown_usd, tool_calls,
        CASE WHEN kind = 'tree' THEN sum(unknown_usd) OVER tree ELSE unknown_usd END AS unknown_usd,
        CASE WHEN kind = 'tree' THEN sum(iterations) OVER tree ELSE iterations END AS iterations,
        count(CASE WHEN kind = 'dispatch' THEN 1 END) OVER tree AS dispatches
    FROM own
    WINDOW tree AS (PARTITION BY trace_id, tree_id)
),
compared AS (
    SELECT
        *,
        concat_ws(
            '; ',
            differs('dispatches', closing ->> '$.dispatches', dispatches),
            differs('iterations', stated_iterations, iterations),
            differs('toolCallCount', closing ->> '$.toolCallCount', tool_calls),
            differs('unknownUSD', dollars(stated_unknown_usd), dollars(unknown_usd))
        ) AS faults
    FROM counted
    WHERE closing IS NOT NULL
)
SELECT
    trace_id, span_id, file, line,
    CASE WHEN faults = '' THEN 'passed' ELSE 'violation' END AS severity,
    'at the end of ' || named(agent) || ', ' || faults AS message
FROM compared
