-- The money of a group of charges, which is null if nothing of it is known, and its other figures.
CASE WHEN count(usd) = count(*) OR sum(usd) > 0 THEN sum(usd) END AS usd,
$measures
