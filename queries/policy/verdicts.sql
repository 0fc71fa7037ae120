-- Each subject with its verdict, worked out once for all that are alike. A deny wins; in a kind that
-- is closed, whatever needs an allow and has none is `unlisted`; and doubt is never `allowed`.
WITH subjects AS (
    SELECT
        *, coalesce(subject, '') AS subject_key, coalesce(outline, '') AS outline_key
    FROM rule_subjects
),
alike AS (
    SELECT DISTINCT layer, kind, subject_key, outline_key FROM subjects
),
tried AS (
    SELECT
        s.layer, s.kind, s.subject_key, s.outline_key, p.effect, p.rule,
        CASE WHEN p.effect = 'close' THEN 'sure'
            WHEN s.subject_key = '' THEN 'maybe'
            WHEN NOT contains(s.subject_key, p.needle)
                AND (s.kind = 'Shell' OR starts_with(s.subject_key, '/')) THEN NULL
            WHEN regexp_matches(coalesce(u.target, s.subject_key), p.sure) THEN 'sure'
            WHEN p.effect = 'deny' AND regexp_matches(u.alias, p.sure) THEN 'sure'
            WHEN regexp_matches(s.outline_key, p.near) THEN 'near'
            WHEN regexp_matches(s.subject_key, p.maybe) THEN 'maybe' END AS fit
    FROM alike s
    JOIN rule_patterns p ON s.layer = p.layer AND s.kind = p.kind
    LEFT JOIN rule_urls u ON CASE WHEN s.kind = 'Url' THEN s.subject_key END = u.url
),
found AS (
    SELECT
        layer, kind, subject_key, outline_key,
        min(CASE WHEN effect = 'deny' AND fit = 'sure' THEN rule END) AS denied_by,
        min(CASE WHEN fit = 'near' THEN rule END) AS near,
        bool_or(effect = 'close') AS closed,
        bool_or(effect = 'allow' AND fit = 'sure') AS allowed,
        bool_or(effect = 'allow' AND fit = 'maybe') AS maybe_allowed,
        bool_or(effect = 'deny' AND fit = 'maybe') AS maybe_denied
    FROM tried
    WHERE fit IS NOT NULL
    GROUP BY layer, kind, subject_key, outline_key
)
SELECT
    s.*, coalesce(f.denied_by, f.near) AS rule,
    CASE WHEN f.denied_by IS NOT NULL THEN 'denied'
        WHEN f.closed AND s.listed AND NOT f.allowed AND NOT f.maybe_allowed
            AND s.subject_key <> '' AND NOT contains(s.subject_key, '[redacted:') THEN 'unlisted'
        WHEN f.near IS NOT NULL THEN 'near'
        WHEN f.maybe_denied OR (f.closed AND s.listed AND NOT f.allowed) THEN 'undecided'
        ELSE 'allowed' END AS verdict
FROM subjects s
LEFT JOIN found f
    ON s.layer = f.layer AND s.kind = f.kind AND s.subject_key = f.subject_key
        AND s.outline_key = f.outline_key
