-- Every agent of each tree at work in the time range, with its own and its subtree's cost.
SELECT
    a.trace_id, a.span_id, a.parent_span_id, a.agent, a.depth, a.outcome, a.own_usd, a.subtree_usd,
    a.own_left_out, a.subtree_left_out, a.calls, a.incomplete, a.kind, a.code, a.parent_missing,
    a.tree_id, a.project, utc(a.start_ns) AS started, a.agent_id, a.parent_id,
    a.own_certainty, a.subtree_certainty, a.title
FROM all_agents a
JOIN trees_in_scope s ON a.trace_id IS NOT DISTINCT FROM s.trace_id AND a.tree_id = s.tree_id
ORDER BY s.start_ns, a.trace_id, a.tree_id, a.depth, a.start_ns, a.span_id, a.agent_id
