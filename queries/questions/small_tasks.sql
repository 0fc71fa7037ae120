-- The children that did a small task on a dear model.
WITH model_rates AS (
    SELECT c.model, min(p.input_rate) AS rate
    FROM all_charges c
    JOIN charge_splits p ON c.event_id = p.event_id AND c.unit <> 'agent'
    WHERE c.output_tokens > 0 AND p.input_rate > 0
    GROUP BY c.model
),
-- By input rate: 4 dollars a million, or three times that of another model in use.
dear AS (
    SELECT m.model, o.model AS cheaper_model
    FROM model_rates m
    LEFT JOIN model_rates o ON m.rate >= 3 * o.rate
    WHERE m.rate >= 4 OR o.model IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY m.model ORDER BY o.rate DESC, o.model) = 1
),
small AS (
    SELECT a.*
    FROM all_agents a
    ANTI JOIN all_lineage below ON a.agent_id = below.parent_id
    WHERE a.kind = 'dispatch' AND coalesce(a.outcome, 'completed') = 'completed'
        AND a.calls BETWEEN 1 AND 3 AND a.input_tokens <= 100000 AND a.output_tokens <= 1000
),
spent AS (
    SELECT
        agent_id, model,
        $spent
    FROM charges
    GROUP BY agent_id, model
)
SELECT
    a.agent, a.title, s.usd, s.certainty, s.calls, s.model, d.cheaper_model, s.output_tokens,
    a.trace_id, a.tree_id, a.file, a.line, a.agent_id
FROM spent s
JOIN small a ON s.agent_id = a.agent_id
JOIN dear d ON s.model = d.model
WHERE s.usd > 0
ORDER BY s.usd DESC, a.trace_id, a.agent_id, s.model
