-- Every agent with its own cost and its subtree's. A cost of which nothing is known is null.
WITH RECURSIVE own AS (
    SELECT
        agent_id, sum(usd) AS usd, sum(calls) AS calls, sum(input_tokens) AS input_tokens,
        sum(output_tokens) AS output_tokens, count(*) - count(usd) AS left_out,
        bool_or(incomplete) AS incomplete, bit_or(leaning(certainty)) AS flags,
        split_shares(shared_by, sharers) AS split
    FROM all_charges
    GROUP BY agent_id
),
upward(agent_id, parent_id, usd, left_out, flags, split) AS (
    SELECT a.agent_id, a.parent_id, o.usd, o.left_out, o.flags, o.split
    FROM all_lineage a
    JOIN own o ON a.agent_id = o.agent_id
    UNION ALL
    SELECT p.agent_id, p.parent_id, u.usd, u.left_out, u.flags, u.split
    FROM upward u
    JOIN all_lineage p ON u.parent_id = p.agent_id
),
subtrees AS (
    SELECT
        agent_id, sum(usd) AS usd, sum(left_out) AS left_out, bit_or(flags) AS flags,
        max(split) AS split
    FROM upward
    GROUP BY agent_id
)
SELECT
    a.*,
    CAST(CASE WHEN o.left_out > 0 THEN nullif(o.usd, 0) ELSE coalesce(o.usd, 0) END
        AS DECIMAL(28, 9)) AS own_usd,
    CAST(CASE WHEN s.left_out > 0 THEN nullif(s.usd, 0) ELSE coalesce(s.usd, 0) END
        AS DECIMAL(28, 9)) AS subtree_usd,
    CAST(coalesce(o.left_out, 0) AS BIGINT) AS own_left_out,
    CAST(coalesce(s.left_out, 0) AS BIGINT) AS subtree_left_out,
    CAST(coalesce(o.calls, 0) AS BIGINT) AS calls,
    CAST(o.input_tokens AS BIGINT) AS input_tokens,
    CAST(o.output_tokens AS BIGINT) AS output_tokens,
    coalesce(o.incomplete, FALSE) AS incomplete,
    certainty_of(o.flags | o.split, o.usd) AS own_certainty,
    -- A root has all the shares of its conversation's cost below it.
    certainty_of(s.flags | CASE WHEN a.parent_id IS NULL THEN 0 ELSE s.split END, s.usd)
        AS subtree_certainty
FROM all_lineage a
LEFT JOIN own o ON a.agent_id = o.agent_id
LEFT JOIN subtrees s ON a.agent_id = s.agent_id
