-- The functions that queries may use beyond the built-in ones.

-- A time in nanoseconds as a timestamp, to the microsecond.
CREATE MACRO utc(ns) AS CAST(make_timestamp(ns // 1000) AS TIMESTAMPTZ);

-- An amount as text for a message.
CREATE MACRO dollars(usd) AS
    ('$' || rtrim(rtrim(CAST(CAST(usd AS DECIMAL(28, 9)) AS VARCHAR), '0'), '.'));

-- An agent's name for a message.
CREATE MACRO named(agent) AS coalesce(agent, 'an unnamed agent');

-- A count at a rate per million, in micro-dollars. Most counts are 0, and wide decimals are slow.
CREATE MACRO at_rate(n, per_million) AS CASE WHEN n = 0 THEN CAST(0 AS DECIMAL(28, 9))
    ELSE CAST(CAST(n AS DECIMAL(18, 0)) * per_million AS DECIMAL(28, 9)) END;

-- Micro-dollars as dollars, rounded up to a nano-dollar. Null if that is past a billion.
CREATE MACRO rounded_up(micro) AS
    try_cast(CAST(ceil(micro * 1000) AS DECIMAL(27, 0)) * 0.000000001 AS DECIMAL(18, 9));

-- An amount less a share of it, rounded up to a nano-dollar.
CREATE MACRO discounted(amount, off) AS CASE WHEN off = 0 THEN amount ELSE CAST(CAST(ceil(
    CAST(amount AS DECIMAL(19, 9)) * CAST(1 - off AS DECIMAL(7, 6)) * 1000000000
) AS DECIMAL(27, 0)) * 0.000000001 AS DECIMAL(18, 9)) END;
