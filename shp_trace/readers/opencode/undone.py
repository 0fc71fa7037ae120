"""Finds the messages that an undo removed. They were paid for, and the table of events has them."""

import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

from shp_trace.readers.decoding import text_at, value_at, value_of

_REMOVED = "message.removed.1"
_EVENTS = "SELECT CAST(data AS BLOB) FROM event WHERE aggregate_id = ? AND type = ? ORDER BY seq"


class Undone(NamedTuple):
    message: dict[str, Any]
    parts: dict[str, Any]


def sessions_with_undo(db: sqlite3.Connection) -> set[str]:
    found = db.execute("SELECT aggregate_id FROM event WHERE type = ?", [_REMOVED])
    return {session for (session,) in found}


def undone_in(db: sqlite3.Connection, session: str) -> dict[str, Undone]:
    """Give each as it last stood, by its id."""

    def events(type: str, field: str) -> Iterator[Any]:
        return (value_at(value_of(data), field) for (data,) in db.execute(_EVENTS, [session, type]))

    removed = set(map(text_at, events(_REMOVED, "messageID")))
    found: dict[str, Undone] = {}
    for message in events("message.updated.1", "info"):
        if (id := text_at(message, "id")) and id in removed:
            found[id] = Undone(message, {})
    for part in events("message.part.updated.1", "part"):
        if undone := found.get(text_at(part, "messageID") or ""):
            undone.parts[text_at(part, "id") or ""] = part
    return found
