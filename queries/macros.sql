-- The functions that queries may use beyond the built-in ones.

-- A time in nanoseconds as a timestamp, to the microsecond.
CREATE MACRO utc(ns) AS CAST(make_timestamp(ns // 1000) AS TIMESTAMPTZ);

-- An amount as text for a message.
CREATE MACRO dollars(usd) AS
    ('$' || rtrim(rtrim(CAST(CAST(usd AS DECIMAL(28, 9)) AS VARCHAR), '0'), '.'));

-- An agent's name for a message.
CREATE MACRO named(agent) AS coalesce(agent, 'an unnamed agent');

-- The named fields of a JSON object, as a struct of texts. It parses once, where `->>` does each time.
CREATE MACRO texts_in(object, names) AS
    json_transform(object, '{"' || replace(names, ' ', '": "VARCHAR", "') || '": "VARCHAR"}');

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

-- A certainty as flags, which add up with `bit_or`: 1 may be too low, 2 too high, 4 has no amount.
CREATE MACRO leaning(certainty) AS CASE certainty
    WHEN 'at_least' THEN 1 WHEN 'at_most' THEN 2 WHEN 'estimate' THEN 3 WHEN 'unknown' THEN 5 ELSE 0
END;

-- The certainty of a sum, from the flags of its parts.
CREATE MACRO certainty_of(flags, usd) AS CASE
    WHEN flags >= 4 AND coalesce(usd, 0) = 0 THEN 'unknown'
    WHEN flags % 4 = 1 THEN 'at_least' WHEN flags % 4 = 2 THEN 'at_most'
    WHEN flags % 4 = 3 THEN 'estimate' ELSE 'exact'
END;

-- An aggregate: 3 if these charges hold only some of the shares of a stated cost, and else 0.
CREATE MACRO split_shares(shared_by, sharers) AS
    CASE WHEN count(DISTINCT shared_by) - sum(1e0 / sharers) > 1e-7 THEN 3 ELSE 0 END;

-- Whether a list holds a grant: by name, by `KIND:*`, or as one of an MCP server's tools.
CREATE MACRO holds(held, wanted) AS (
    list_contains(held, wanted) OR list_contains(held, split_part(wanted, ':', 1) || ':*')
    OR (starts_with(wanted, 'tool:mcp__')
        AND list_contains(held, 'tool:mcp__' || split_part(wanted, '__', 2) || '__*'))
);

-- Whether a list has any grant of a kind. Another program may record tools and not models.
CREATE MACRO records_kind(held, wanted) AS (
    contains(chr(10) || array_to_string(held, chr(10)), chr(10) || split_part(wanted, ':', 1) || ':')
);

-- An access, as what someone was to do.
CREATE MACRO verb(access) AS CASE access
    WHEN 'shell' THEN 'run' WHEN 'url' THEN 'fetch' WHEN 'argument' THEN 'name' WHEN 'read' THEN 'read'
    WHEN 'write' THEN 'write' ELSE 'call'
END;

-- A few words if a field is not what other records make it, and null if it is or either is absent.
CREATE MACRO differs(label, stated, shown) AS
    CASE WHEN CAST(stated AS VARCHAR) <> CAST(shown AS VARCHAR) THEN label || ' is '
        || CAST(stated AS VARCHAR) || ' where other records give ' || CAST(shown AS VARCHAR) END;
