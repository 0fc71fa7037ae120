-- Stand-in spans for records with no trace identity, from their order within each file.
WITH legacy AS (
    SELECT event_id, source_id, time_ns, sequence, type, step, agent, outcome, code
    FROM all_records
    WHERE trace_id IS NULL
),
marked AS (
    SELECT
        *,
        CASE WHEN type = 'turn.start' THEN 1
            WHEN type <> 'error' AND lag(type) OVER in_order IN ('final', 'error') THEN 1
            ELSE 0 END AS opens
    FROM legacy
    WHERE type NOT LIKE 'subagent.%' AND type NOT LIKE 'tree.%'
    WINDOW in_order AS (PARTITION BY source_id ORDER BY time_ns, sequence, event_id)
),
numbered AS (
    SELECT
        *,
        sum(opens) OVER (
            PARTITION BY source_id ORDER BY time_ns, sequence, event_id ROWS UNBOUNDED PRECEDING
        ) AS part
    FROM marked
),
parts AS (
    SELECT
        source_id, part, min(event_id) AS part_id, min(time_ns) AS start_ns,
        min(sequence) AS first_sequence,
        bool_or(type = 'turn.start') AS opened, bool_or(type = 'final') AS closed
    FROM numbered
    GROUP BY source_id, part
),
turns AS (
    -- A file that begins in the middle of a turn goes on with the last turn that was left open.
    SELECT
        source_id, part,
        CASE WHEN opened OR part > 0 THEN part_id ELSE coalesce(
            last_value(CASE WHEN opened AND NOT closed THEN part_id END IGNORE NULLS) OVER (
                ORDER BY start_ns, first_sequence, part_id ROWS UNBOUNDED PRECEDING
            ),
            part_id
        ) END AS turn
    FROM parts
),
in_turns AS (
    SELECT n.event_id, n.type, n.step, 'turn-' || CAST(t.turn AS VARCHAR) AS turn
    FROM numbered n
    JOIN turns t ON n.source_id = t.source_id AND n.part = t.part
),
dispatches AS (
    -- The nth start of an agent goes with its nth end.
    SELECT
        event_id, type, agent,
        outcome IN ('refused', 'replayed') OR code = 'cancelled_before_start' AS alone
    FROM legacy
    WHERE type LIKE 'subagent.%' OR type LIKE 'tree.%'
)
SELECT
    event_id,
    CASE WHEN type IN ('turn.start', 'final') THEN turn
        ELSE turn || CASE WHEN type LIKE 'tool.%' THEN ':tool:' ELSE ':' END
            || coalesce(step, '') END AS span,
    CASE WHEN type NOT IN ('turn.start', 'final') THEN turn END AS parent
FROM in_turns
UNION ALL
SELECT
    event_id,
    CASE WHEN alone THEN 'alone-' || CAST(event_id AS VARCHAR)
        ELSE substring(type, 1, 4) || ':' || coalesce(agent, '') || ':' || CAST(row_number() OVER (
            PARTITION BY agent, type, coalesce(alone, FALSE) ORDER BY event_id
        ) AS VARCHAR) END AS span,
    CAST(NULL AS VARCHAR) AS parent
FROM dispatches
