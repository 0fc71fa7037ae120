-- Each tree that began under our ledger. It is not `gated` if another program ran its agents and tools.
SELECT tree_id, bool_and(coalesce(data ->> '$.gated', '') <> 'false') AS gated
FROM all_events
WHERE type = 'tree.start' AND tree_id IS NOT NULL
GROUP BY tree_id
