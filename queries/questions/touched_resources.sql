-- Each resource that the agents of one name touched, over all trees. The place is that of the first call.
SELECT
    agent, access, resource, count(DISTINCT event_id) AS calls, count(DISTINCT tree_id) AS trees,
    list_sort(list_distinct(list(tool))) AS tools,
    -- The program and its subcommand, since whole outlines would be too many to list.
    list_sort(list_distinct(list(
        nullif(regexp_extract(coalesce(outline, ''), '^([^ ]+(?: [a-z][a-z0-9_:-]*)?)', 1), '')
    ))) AS commands,
    utc(min(time_ns)) AS first_time, utc(max(time_ns)) AS last_time,
    min_by(trace_id, event_id) AS trace_id, min_by(file, event_id) AS file,
    min_by(line, event_id) AS line
FROM accesses
WHERE may_have_run
GROUP BY agent, access, resource
ORDER BY
    CASE access WHEN 'write' THEN 1 WHEN 'shell' THEN 2 WHEN 'url' THEN 3 WHEN 'mcp' THEN 4
        WHEN 'read' THEN 5 ELSE 6 END,
    access, agent, resource
