-- The types of event in the input that this release does not know.
SELECT type
FROM (SELECT DISTINCT type FROM all_events) t
WHERE type NOT IN (
    'tree.start', 'tree.final', 'subagent.start', 'subagent.final', 'turn.start', 'final',
    'model.request', 'usage', 'tool.call', 'tool.decision', 'tool.result', 'mcp.request',
    'mcp.response', 'retry', 'reasoning', 'todo', 'error'
)
