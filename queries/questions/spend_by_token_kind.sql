-- What each kind of token cost.
SELECT
    token_kind,
    $spent
FROM charges_by_token_kind k
SEMI JOIN charges c ON k.event_id = c.event_id
GROUP BY token_kind
ORDER BY 2 DESC NULLS LAST, token_kind NULLS LAST
