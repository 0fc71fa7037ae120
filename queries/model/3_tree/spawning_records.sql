-- The records of calls whose span is the parent of a run.
SELECT p.event_id
FROM placed p /* hash the right side */
SEMI JOIN (SELECT DISTINCT trace, parent FROM runs) r ON p.trace = r.trace AND p.span = r.parent
WHERE p.type NOT IN (
    'tree.start', 'tree.final', 'subagent.start', 'subagent.final', 'turn.start', 'final'
)
