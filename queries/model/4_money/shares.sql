-- Each cost that a source states for many calls, set against their prices.
-- usd: for a call with no price, its part by tokens of what the priced calls leave of that cost
-- sharers: how many calls have such a part
-- excess_usd: on one call, how far the stated cost is above the list's prices, if all have one
WITH covered AS (
    SELECT
        c.event_id, c.time_ns, c.span_id, c.usd AS price_usd, c.list_usd, c.price_source,
        a.trace_id, d.statement, d.shared_usd, d.shared_by
    FROM call_charges c
    JOIN doubts d ON c.event_id = d.event_id
    JOIN all_lineage a ON c.agent_id = a.agent_id
    WHERE d.shared_usd IS NOT NULL
),
books AS (
    SELECT
        *,
        sum(shared_usd) OVER whole AS stated_usd,
        coalesce(sum(coalesce(list_usd, price_usd)) OVER whole, 0) AS priced_usd,
        count(*) OVER whole AS calls,
        count(CASE WHEN price_usd IS NULL THEN 1 END) OVER whole AS sharers,
        -- The user's own rates say nothing of what the source should have stated.
        bool_and(coalesce(price_source, '') LIKE 'genai-prices%') OVER whole AS at_list,
        sum(CASE WHEN price_usd IS NULL THEN shared_usd ELSE 0 END) OVER whole AS weight,
        sum(CASE WHEN price_usd IS NULL THEN shared_usd ELSE 0 END) OVER so_far AS weight_so_far,
        row_number() OVER so_far AS nth
    FROM covered
    WINDOW whole AS (PARTITION BY trace_id, statement),
        so_far AS (PARTITION BY trace_id, statement ORDER BY time_ns, span_id, event_id)
),
left_over AS (
    SELECT *, CAST(stated_usd - priced_usd AS DOUBLE) AS rest FROM books
)
SELECT
    event_id, concat_ws(' ', trace_id, statement) AS statement, sharers,
    CAST(CASE
        WHEN price_usd IS NOT NULL THEN NULL
        WHEN shared_by IS NULL OR sharers = calls THEN shared_usd
        -- A difference of rounded running sums, so that the parts add up exactly.
        WHEN rest > 0 AND weight > 0 THEN
            CAST(rest * (weight_so_far / weight) AS DECIMAL(18, 9))
                - CAST(rest * ((weight_so_far - shared_usd) / weight) AS DECIMAL(18, 9))
    END AS DECIMAL(18, 9)) AS usd,
    -- Less than a thousandth is rounding.
    CASE WHEN nth = 1 AND shared_by IS NOT NULL AND sharers = 0 AND at_list
        AND rest > 0.000001 + 0.001 * priced_usd THEN stated_usd - priced_usd END AS excess_usd
FROM left_over
WHERE price_usd IS NULL OR nth = 1
