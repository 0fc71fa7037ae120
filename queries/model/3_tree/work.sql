-- view. The records of model calls and tool calls, each with the run and the agent that made it.
SELECT p.*, coalesce(a.run, b.run) AS run, coalesce(a.agent_id, b.agent_id) AS agent_id
FROM placed p
LEFT JOIN runs a ON p.trace = a.trace AND p.parent = a.span
LEFT JOIN runs b ON p.trace = b.trace AND CASE WHEN a.run IS NULL THEN p.run_key END = b.run_key
WHERE p.type NOT IN (
    'tree.start', 'tree.final', 'subagent.start', 'subagent.final', 'turn.start', 'final'
)
