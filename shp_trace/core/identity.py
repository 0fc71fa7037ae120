"""Ids and times for the records that we derive from other programs' logs."""

import re
from datetime import UTC, datetime
from functools import cache
from hashlib import blake2b

_HEX_ID = re.compile(r"[0-9a-f]{32}")


def derived_id(key: str, digits: int = 16) -> str:
    """Give the same hex id for the same key, on every machine and in every release."""
    digest = _new_digest(digits).copy()  # Twice as quick as making one.
    digest.update(key.encode("utf-8", "replace"))
    return digest.hexdigest()


@cache
def _new_digest(digits: int) -> blake2b:
    return blake2b(digest_size=digits // 2)


def conversation_trace_id(id: str) -> str:
    """A conversation whose id is a UUID keeps it, so that users know it again."""
    plain = id.replace("-", "").lower()
    return plain if _HEX_ID.fullmatch(plain) else derived_id(id, 32)


def timestamp(ns: int | None) -> str | None:
    if not ns or not 0 < ns < 2**63:
        return None
    seconds, fraction = divmod(ns, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{fraction:09}Z"
