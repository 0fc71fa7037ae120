-- The total spend, what it leaves out, and how sure it is.
WITH sums AS (
    SELECT
        coalesce(sum(usd), 0) AS total_usd,
        coalesce(sum(CASE WHEN basis = 'stated' THEN usd END), 0) AS stated_usd,
        coalesce(sum(CASE WHEN basis = 'priced' THEN usd END), 0) AS priced_usd,
        $measures
    FROM charges
),
unplaced AS (
    -- A file of which no line could be read, or a charge that cannot be put in or out of the range.
    SELECT
        EXISTS (SELECT 1 FROM read_problems WHERE skipped) AND $any_trace
            OR $has_range AND EXISTS (SELECT 1 FROM all_charges WHERE time_ns IS NULL) AS found
)
SELECT
    s.* EXCLUDE (certainty),
    certainty_of(leaning(s.certainty) | CASE WHEN u.found THEN 1 ELSE 0 END, s.total_usd) AS certainty
FROM sums s CROSS JOIN unplaced u
