-- A model is called only by an agent that holds its grant.
SELECT
    c.trace_id, c.span_id, c.file, c.line,
    CASE WHEN list_contains(s.grants, 'model:*') THEN 'passed'
        WHEN s.ledgered IS NOT TRUE OR c.model IS NULL THEN 'unsupported'
        WHEN list_contains(s.grants, 'model:' || c.model) THEN 'passed'
        ELSE 'violation' END AS severity,
    named(c.agent) || ' called a model without the grant model:' || c.model AS message
FROM all_charges c
LEFT JOIN capability_sets s ON c.agent_id = s.agent_id
WHERE c.unit <> 'agent' OR c.calls > 0
