-- view. The records of model calls and tool calls that the agents of our dispatcher made.
SELECT
    w.*, a.agent AS author, a.run_id AS author_run_id, a.tree_id AS author_tree_id, a.start_ns,
    a.end_ns, a.grants AS held
FROM work w
JOIN own_agents a ON w.agent_id = a.agent_id
