"""Applies the model's `copy_keys` to events that are kept outside the model."""

import hashlib

from shp_trace.engine import catalog


def keys_of(events: str) -> str:
    """Give a query for the `copy_keys` of the table or view `events`."""
    return f"(WITH all_events AS NOT MATERIALIZED (FROM {events}) FROM ({_sql()}))"


def definition() -> str:
    """Name today's keys, so that an index of other keys is known for that."""
    code = (line.partition("--")[0] for line in _sql().splitlines())
    return hashlib.sha256("".join("".join(code).split()).encode()).hexdigest()[:16]


def sharing_a_key(keys: str, wanted: str) -> str:
    """Give a query for the rows of `keys` that may be copies of a row of `wanted`."""
    return f"""(
        FROM {keys} k SEMI JOIN {wanted} w USING (copy_key) WHERE NOT k.ledgered
        UNION ALL
        FROM {keys} k SEMI JOIN (FROM {wanted} WHERE NOT ledgered) w USING (copy_key)
        WHERE k.ledgered
    )"""


def _sql() -> str:
    return catalog.folder("model")["copy_keys"].sql
