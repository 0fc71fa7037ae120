-- view. Each event that an id or its tokens show to be a copy, with the one that counts.
SELECT d.event_id, coalesce(t.kept_id, d.kept_id) AS kept_id
FROM same_id d
LEFT JOIN same_tokens t ON d.kept_id = t.event_id
UNION ALL
SELECT event_id, kept_id FROM same_tokens
