-- A child holds no grant that its parent lacks, and runs under every guard of its parent.
WITH needs AS (
    SELECT agent_id, 'tool:' || tool AS needed FROM all_tool_calls
    UNION ALL
    SELECT
        agent_id,
        CASE WHEN access <> 'write' THEN 'sandbox:network'
            WHEN resource IS NULL OR folder IS NULL
                OR NOT regexp_matches(resource, '^([/~]|[A-Za-z]:/)')
                OR starts_with(resource, folder || '/') OR starts_with(resource, '/tmp/')
                THEN 'sandbox:write'
            ELSE 'sandbox:write_anywhere' END
    FROM all_accesses
    -- In a sandbox, the network is reached by a command, so the URL is one of its arguments.
    WHERE access IN ('write', 'url')
        OR (access = 'argument' AND regexp_matches(resource, '^(https?|ftp|ssh|git|wss?)://'))
),
tried AS (
    SELECT n.agent_id, min(n.needed) AS needed
    FROM needs n
    JOIN widenings w ON n.agent_id = w.agent_id
    WHERE NOT w.promised AND holds(w.gained, n.needed) AND NOT holds(w.parent_grants, n.needed)
    GROUP BY n.agent_id
)
SELECT
    a.trace_id, a.span_id, a.file, a.line, a.agent, a.start_ns AS time_ns,
    CASE WHEN w.agent_id IS NULL THEN 'unsupported'
        WHEN array_length(w.gained) > 0 OR array_length(w.shed) > 0
            THEN CASE WHEN w.promised OR t.needed IS NOT NULL THEN 'violation' ELSE 'warning' END
        ELSE 'passed' END AS severity,
    named(a.agent) || ' is wider than its parent: ' || concat_ws(
        '; ',
        CASE WHEN array_length(w.gained) > 0 THEN 'it gained ' || array_to_string(w.gained, ', ') END,
        CASE WHEN array_length(w.shed) > 0 THEN 'it shed ' || array_to_string(w.shed, ', ') END,
        'it tried to use ' || t.needed
    ) AS message
FROM started_children a
LEFT JOIN widenings w ON a.agent_id = w.agent_id
LEFT JOIN tried t ON a.agent_id = t.agent_id
