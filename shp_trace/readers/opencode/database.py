"""Copies the rows of each conversation out of OpenCode's database, which may be in use.

The database holds credentials too, so SQLite itself is told to refuse every other table.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from shp_trace.core.errors import InputError
from shp_trace.readers.decoding import value_at
from shp_trace.readers.opencode.undone import Undone, sessions_with_undo, undone_in
from shp_trace.readers.protocol import Unpacked

_TABLES = {"session", "message", "part"}
_FAULTS = (sqlite3.Error, UnicodeDecodeError)  # A damaged schema need not be text.
_MESSAGES = "SELECT time_created, id, CAST(data AS BLOB) FROM message WHERE session_id = ?"
_PARTS = "SELECT id, CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"
_COLUMNS = """id parent_id title agent directory permission time_created cost tokens_input
    tokens_output tokens_reasoning tokens_cache_read tokens_cache_write""".split()


def has_sessions(path: Path) -> bool:
    try:
        with closing(_opened(path)) as db:
            return _tables(db) >= _TABLES
    except _FAULTS:
        return path.name.startswith("opencode") and path.suffix == ".db"  # Reading names the fault.


def _tables(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def copy_conversations(path: Path, name: str, folder: Path) -> list[Unpacked]:
    """Write a file for each tree of sessions, with a row on each line."""
    try:
        before = path.stat().st_mtime_ns
        copies = _copy(path, folder)
        # OpenCode may have started since the file was opened.
        return copies if path.stat().st_mtime_ns == before else _copy(path, folder)
    except _FAULTS as error:
        raise InputError(f"{name}: cannot be read as OpenCode's database: {error}.") from error


def _opened(path: Path) -> sqlite3.Connection:
    # Even read-only, SQLite would leave a log beside a database that has none.
    path = path.resolve()
    in_use = any(path.with_name(path.name + end).exists() for end in ("-wal", "-journal"))
    db = sqlite3.connect(f"{path.as_uri()}?mode=ro{'' if in_use else '&immutable=1'}", uri=True)
    db.text_factory = lambda text: text.decode(errors="replace")
    db.set_authorizer(_authorize)
    return db


def _authorize(action: int, table: str | None, *rest: str | None) -> int:
    may_read = action == sqlite3.SQLITE_READ and table in (*_TABLES, "event", "sqlite_master")
    allowed = may_read or action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_TRANSACTION)
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _copy(path: Path, folder: Path) -> list[Unpacked]:
    copies = []
    with closing(_opened(path)) as db:
        db.execute("BEGIN")  # All rows are of one moment.
        with_undo = sessions_with_undo(db) if "event" in _tables(db) else set()
        for nth, (top, sessions) in enumerate(_trees(db).items()):
            messages: list[tuple[str, str]] = []
            with (copy := folder / f"{nth}.jsonl").open("wb") as file:
                file.write(_json({"table": "conversation", "id": top}) + b"\n")
                for session in sessions:
                    undone = undone_in(db, session["id"]) if session["id"] in with_undo else {}
                    file.writelines(_rows(db, session, undone, messages))
            copies.append(Unpacked(top, copy, [id for _, id in sorted(messages)]))
    return copies


def _trees(db: sqlite3.Connection) -> dict[str, list[dict[str, Any]]]:
    found = db.execute("SELECT * FROM session ORDER BY time_created, id")
    names = [column[0] for column in found.description]
    rows = [{k: v for k, v in zip(names, row, strict=True) if k in _COLUMNS} for row in found]
    parents = {row["id"]: row.get("parent_id") for row in rows}
    trees = defaultdict(list)
    for row in rows:
        top, seen = row["id"], set()
        while parents.get(top) and top not in seen:
            seen.add(top)
            top = parents[top]
        trees[str(top)].append(row)
    return trees


def _rows(
    db: sqlite3.Connection,
    session: dict[str, Any],
    undone: dict[str, Undone],
    messages: list[tuple[str, str]],
) -> Iterator[bytes]:
    yield _row(b"session", session["id"], None, _json(session))
    rows = db.execute(_MESSAGES, [session["id"]]).fetchall()
    for _, message, _ in rows:
        undone.pop(message, None)
    rows += [
        (value_at(u.message, "time", "created"), id, _json(u.message)) for id, u in undone.items()
    ]
    rows.sort(key=lambda row: (row[0] if type(row[0]) in (int, float) else 0, str(row[1])))
    for created, message, data in rows:
        messages.append((str(created), str(message)))
        yield _row(b"message", message, session["id"], data)
        for part, data in db.execute(_PARTS, [message]):
            yield _row(b"part", part, message, data)
        for part, fields in sorted(undone[message].parts.items()) if message in undone else ():
            yield _row(b"part", part, message, _json(fields))


def _row(table: bytes, id: object, within: object, data: bytes | None) -> bytes:
    text = (data or b"null").replace(b"\n", b" ")
    return b'{"table":"%b","id":%b,"in":%b,"%b":%b}\n' % (
        table,
        _json(id),
        _json(within),
        table,
        text,
    )


def _json(value: object) -> bytes:
    return json.dumps(value, default=str).encode()
