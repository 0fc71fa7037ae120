-- A field that our dispatcher writes twice, or works out from another, agrees with that other.
WITH agents_said AS (
    SELECT
        *, (end_ns - start_ns) // 1000000 AS ms,
        texts_in(opening, 'agent depth maxDepth toolCount grants') AS opened,
        texts_in(closing, 'agent depth refused cancelled durationMs') AS closed
    FROM own_agents
),
trees_said AS (
    SELECT trace_id, tree_id, opening ->> '$.maxDepth' AS max_depth FROM own_agents WHERE kind = 'tree'
),
agents_told AS (
    SELECT
        a.trace_id, a.span_id, a.file, a.line, a.agent,
        concat_ws(
            '; ',
            differs('agent', a.closed.agent, a.opened.agent),
            differs('depth', a.opened.depth, CASE WHEN NOT a.parent_missing THEN a.depth END),
            differs('depth', a.closed.depth, CASE WHEN NOT a.parent_missing THEN a.depth END),
            differs('maxDepth', a.opened.maxDepth, t.max_depth),
            differs('toolCount', a.opened.toolCount, CASE WHEN NOT contains(a.opened.grants, '[redacted:')
                THEN array_length(list_filter(a.grants, lambda g: starts_with(g, 'tool:'))) END),
            differs('refused', a.closed.refused, a.outcome = 'refused'),
            differs('cancelled', a.closed.cancelled, a.outcome = 'cancelled'),
            CASE WHEN abs(try_cast(a.closed.durationMs AS DOUBLE) - a.ms) > 1
                THEN differs('durationMs', a.closed.durationMs, a.ms) END,
            differs('runId', f.run_id, s.run_id),
            differs('treeId', coalesce(s.tree_id, CASE WHEN s.event_id IS NOT NULL THEN '' END), a.tree_id),
            differs('treeId', f.tree_id, a.tree_id),
            differs('parentRunId', f.parent_run_id, coalesce(s.parent_run_id, p.run_id)),
            differs('parentSpanId', f.parent_span_id, s.parent_span_id)
        ) AS faults
    FROM agents_said a
    LEFT JOIN trees_said t ON a.trace_id = t.trace_id AND a.tree_id = t.tree_id
    LEFT JOIN own_agents p ON a.parent_id = p.agent_id
    LEFT JOIN marks s ON a.start_id = s.event_id
    LEFT JOIN marks f ON a.final_id = f.event_id
),
steps AS (
    SELECT
        trace_id, span_id, parent_span_id, file, line, author, type, policy, provider, run_id, tree_id,
        author_run_id, author_tree_id,
        CASE WHEN type = 'tool.decision' THEN parent_span_id ELSE span_id END AS call_span_id,
        said.tool, said.callId AS call_id, said.iteration, said.attempt, said.executed, said.access,
        said.resource, said.origin
    FROM (
        SELECT *, texts_in(data, 'tool callId iteration attempt executed access resource origin') AS said
        FROM own_work /* hash the right side */
    ) w
),
calls_told AS (
    SELECT
        w.trace_id, w.span_id, w.file, w.line, w.author,
        concat_ws(
            '; ',
            differs('runId', w.run_id, w.author_run_id),
            differs('treeId', w.tree_id, w.author_tree_id),
            differs('tool', w.tool, c.tool),
            differs('callId', w.call_id, c.call_id),
            CASE WHEN w.type = 'usage' THEN differs('iteration', w.iteration, c.iteration) END,
            differs('attempt', w.attempt, c.attempt),
            differs('executed', w.executed, CASE WHEN c.policy NOT IN ('allowed', 'denied') THEN FALSE END),
            CASE WHEN w.type IN ('tool.result', 'tool.decision') AND c.span_id IS NULL
                THEN 'its tool.call is not on record' END,
            -- Or a call could escape its rules by saying nothing.
            CASE WHEN w.policy = 'allowed' AND w.origin = 'BuiltIn' THEN coalesce(
                differs('access', coalesce(w.access, 'missing'), CASE
                    WHEN w.tool IN ('read_file', 'list_directory', 'glob_files', 'grep_files') THEN 'read'
                    WHEN w.tool IN ('write_file', 'edit_file', 'create_directory') THEN 'write'
                    WHEN w.tool = 'run_command' THEN 'shell' WHEN w.tool = 'fetch_url' THEN 'url'
                END),
                CASE WHEN w.access IS NOT NULL AND w.resource IS NULL THEN 'resource is missing' END
            ) END
        ) AS faults
    FROM steps w
    LEFT JOIN steps c
        ON w.trace_id = c.trace_id AND c.type IN ('tool.call', 'model.request')
            AND CASE WHEN w.type NOT IN ('tool.call', 'model.request') THEN w.call_span_id END = c.span_id
)
SELECT
    trace_id, span_id, file, line,
    CASE WHEN faults = '' THEN 'passed' ELSE 'violation' END AS severity,
    'in a record of ' || named(agent) || ', ' || faults AS message
FROM (SELECT * FROM agents_told UNION ALL SELECT * FROM calls_told) told
