"""Ids and times for the records that we derive from other programs' logs."""

from datetime import UTC, datetime
from hashlib import blake2b


def derived_id(key: str, digits: int = 16) -> str:
    """Give the same hex id for the same key, on every machine and in every release."""
    return blake2b(key.encode(errors="replace"), digest_size=digits // 2).hexdigest()


def timestamp(ns: int | None) -> str | None:
    if not ns or not 0 < ns < 2**63:
        return None
    seconds, fraction = divmod(ns, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{fraction:09}Z"
