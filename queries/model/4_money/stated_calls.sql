-- The calls whose cost is stated, on them or on their turn, so that it can be set against a price.
SELECT c.*, CASE WHEN c.cost_usd IS NULL THEN t.cost_usd END AS turn_usd
FROM calls c
JOIN runs t ON c.run = t.run
WHERE c.calls > 0 AND (c.cost_usd IS NOT NULL OR (t.kind = 'turn' AND t.cost_usd IS NOT NULL))
