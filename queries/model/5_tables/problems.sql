-- Everything in the input that could not be used as it stood. A copy of a file adds none.
WITH numbered AS (
    SELECT
        s.file, p.line, p.code, p.cause, p.skipped,
        row_number() OVER (
            PARTITION BY coalesce(p.line_hash, s.file), p.line, p.cause ORDER BY p.source_id
        ) AS nth
    FROM read_problems p
    JOIN sources s ON p.source_id = s.source_id
)
SELECT file, line, code, cause, skipped FROM numbered WHERE nth = 1
UNION ALL
SELECT file, line, code, cause, FALSE FROM model_problems
