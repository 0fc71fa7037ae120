-- view. The events that begin or end a run, which `start_id` and `final_id` point to.
SELECT *
FROM all_events
WHERE type IN ('tree.start', 'tree.final', 'subagent.start', 'subagent.final', 'turn.start', 'final')
