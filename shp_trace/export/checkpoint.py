"""What each endpoint has acknowledged, kept between runs in a SQLite file."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from shp_trace.core.errors import InputError
from shp_trace.otel.span import Ids

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"shpC")

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE endpoints (endpoint INTEGER PRIMARY KEY, address TEXT NOT NULL UNIQUE);
CREATE TABLE requests (request INTEGER PRIMARY KEY, rejected_spans INTEGER NOT NULL);
CREATE TABLE spans (
    endpoint INTEGER, span BLOB, request INTEGER NOT NULL, PRIMARY KEY (endpoint, span)
) WITHOUT ROWID;
CREATE TABLE open_records (endpoint INTEGER, record TEXT, PRIMARY KEY (endpoint, record));
"""

# The first release had no such table, and is not troubled by it.
_KEYED = """
CREATE TABLE IF NOT EXISTS keyed_records (
    endpoint INTEGER, copy_key INTEGER, span BLOB, record TEXT,
    PRIMARY KEY (endpoint, copy_key, span, record)
) WITHOUT ROWID;
CREATE TEMP TABLE at_hand (copy_key INTEGER, span BLOB, record TEXT, counts INTEGER);
"""
_SUSPECTS = """
WITH due AS (
    SELECT DISTINCT copy_key FROM at_hand h
    WHERE counts AND NOT EXISTS (SELECT 1 FROM spans WHERE endpoint = :at AND span = h.span)
),
sent AS MATERIALIZED (
    SELECT copy_key, record FROM due
    CROSS JOIN keyed_records k USING (copy_key)
    CROSS JOIN spans s USING (endpoint, span)
    WHERE k.endpoint = :at
)
SELECT row_number() OVER (), record, max(due), max(sent) FROM (
    SELECT record, NULL AS due, TRUE AS sent FROM sent
    UNION ALL
    SELECT record, CASE WHEN counts THEN span END, FALSE FROM at_hand
    WHERE copy_key IN (SELECT copy_key FROM sent)
)
GROUP BY record
"""


class Keyed(NamedTuple):
    """A record that may have copies, and a span whose sending would stand for it."""

    copy_key: int
    ids: Ids
    record: str
    counts: bool
    """False for a span that today's input has as a duplicate."""


class Checkpoint:
    """One endpoint's part of a checkpoint file."""

    def __init__(self, database: sqlite3.Connection, address: str) -> None:
        self._database = database
        self._in_doubt: Counter[tuple[int, int]] = Counter()
        with database:
            database.execute("INSERT OR IGNORE INTO endpoints (address) VALUES (?)", [address])
        found = database.execute("SELECT endpoint FROM endpoints WHERE address = ?", [address])
        (self._endpoint,) = found.fetchone()

    def was_sent(self, ids: Ids) -> bool:
        """Say whether the endpoint has acknowledged a request that held this span."""
        request = self._database.execute(
            "SELECT request, rejected_spans FROM spans JOIN requests USING (request) "
            "WHERE endpoint = ? AND span = ?",
            (self._endpoint, _key(ids)),
        ).fetchone()
        if request and request[1]:
            self._in_doubt[request] += 1
        return request is not None

    @property
    def rejected_before(self) -> int:
        """How many of the spans that `was_sent` has found were rejected, at most."""
        return sum(min(rejected, found) for (_, rejected), found in self._in_doubt.items())

    def acknowledge(self, spans: list[Ids], rejected: int) -> None:
        """Record one request's spans, on disk by the time that this returns."""
        with self._database as database:
            request = database.execute("INSERT INTO requests VALUES (NULL, ?)", [rejected])
            rows = sorted((self._endpoint, _key(ids), request.lastrowid) for ids in spans)
            database.executemany("INSERT INTO spans VALUES (?, ?, ?)", rows)

    def remember(self, records: Iterable[Keyed]) -> None:
        """Keep the input's records before any is sent, so that no crash can come between."""
        with self._database as database:
            rows = ((key, _key(ids), record, counts) for key, ids, record, counts in records)
            database.executemany("INSERT INTO at_hand VALUES (?, ?, ?, ?)", rows)
            database.execute(
                "INSERT OR IGNORE INTO keyed_records "
                "SELECT ?, copy_key, span, record FROM at_hand ORDER BY copy_key",
                [self._endpoint],
            )

    def suspects(self) -> Iterator[list[tuple[int, str, bytes | None, int]]]:
        """Give the records, old and new, that have a key which both a sent and a due span have.

        Each is a number, the record, its span if that counts today, and whether it was sent.
        """
        found = self._database.execute(_SUSPECTS, {"at": self._endpoint})
        return iter(lambda: found.fetchmany(20_000), [])

    def count_as_sent(self, spans: Iterable[bytes]) -> None:
        """Take spans of the `suspects` for delivered."""
        with self._database as database:
            request = database.execute("INSERT INTO requests VALUES (NULL, 0)").lastrowid
            rows = ((self._endpoint, span, request) for span in spans)
            database.executemany("INSERT OR IGNORE INTO spans VALUES (?, ?, ?)", rows)

    def open_records(self) -> Iterator[str]:
        """Give the records that an earlier run kept, of agents that had not ended."""
        query = "SELECT record FROM open_records WHERE endpoint = ? ORDER BY rowid"
        return (record for (record,) in self._database.execute(query, [self._endpoint]))

    def keep_open_records(self, records: Iterable[str], *, forget_others: bool) -> None:
        """Keep these, since log rotation may take them away before their spans end."""
        with self._database as database:
            if forget_others:
                database.execute("DELETE FROM open_records WHERE endpoint = ?", [self._endpoint])
            rows = ((self._endpoint, record) for record in records)
            database.executemany("INSERT OR IGNORE INTO open_records VALUES (?, ?)", rows)


@contextmanager
def open_checkpoint(path: Path, address: str) -> Iterator[Checkpoint]:
    """Open or make the file, and keep every other export out of it until the block ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            _lock_and_check(database, path)
            yield Checkpoint(database, address)
    except sqlite3.Error as error:
        cause = {
            "SQLITE_BUSY": "another export is using it",
            "SQLITE_NOTADB": "it is some other kind of file",
        }.get(error.sqlite_errorname, error)
        raise InputError(f"Cannot use {path} as a checkpoint: {cause}.") from error


def _lock_and_check(database: sqlite3.Connection, path: Path) -> None:
    database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
    if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        database.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
    if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
        raise InputError(f"Cannot use {path} as a checkpoint: it is some other kind of file.")
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} is a checkpoint of format {version}, and this shp-trace reads format "
            f"{FORMAT_VERSION}. Upgrade shp-trace."
        )
    database.executescript(_KEYED)


def _key(ids: Ids) -> bytes:
    return bytes.fromhex(ids.trace + ids.span)
