-- For each child that records its grants, as its parent does: what it gained, and the guards it shed.
SELECT
    a.agent_id, c.promised OR p.promised AS promised, p.grants AS parent_grants,
    list_sort(list_filter(c.grants, lambda g: NOT holds(p.grants, g)
        AND (c.promised OR p.promised OR array_length(p.grants) = 0 OR records_kind(p.grants, g))
    )) AS gained,
    list_sort(list_filter(p.guards, lambda g: NOT coalesce(list_contains(c.guards, g), FALSE))) AS shed
FROM all_lineage a
JOIN capability_sets c ON a.agent_id = c.agent_id
JOIN capability_sets p ON a.parent_id = p.agent_id
WHERE a.kind = 'dispatch'
