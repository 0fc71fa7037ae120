-- The way down from each root. An agent in or under a cycle of parents is never reached.
WITH RECURSIVE walk(agent_id, root_id, steps, task) AS (
    SELECT agent_id, agent_id, 0, task FROM parents WHERE parent_id IS NULL
    UNION ALL
    SELECT c.agent_id, w.root_id, w.steps + 1, coalesce(c.task, w.task)
    FROM walk w
    JOIN parents c ON c.parent_id = w.agent_id
    WHERE w.steps <= $max_depth
)
SELECT * FROM walk
