-- view. Each event of a known type, once.
SELECT e.*
FROM all_events e
ANTI JOIN duplicates d ON e.event_id = d.event_id
WHERE e.type IN (
    'tree.start', 'tree.final', 'subagent.start', 'subagent.final', 'turn.start', 'final',
    'model.request', 'usage', 'tool.call', 'tool.decision', 'tool.result', 'mcp.request',
    'mcp.response', 'retry', 'reasoning', 'todo', 'error'
)
