"""Short hashes of single lines, by which a seal says where a file changed.

They only locate. Whether a file changed is settled by the SHA-256 of all its lines.
"""

import hashlib
import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing

from shp_trace.core.text import counted
from shp_trace.seal.findings import Finding
from shp_trace.seal.layout import Layout

_HALF = 6
MARK_BYTES = 2 * _HALF

# Whoever hides one edit rewrites these on every later line.
_CHAIN_FIELDS = re.compile(rb'"prev":\s*"[0-9a-f]*"|"sequence":\s*\d+')


def mark(line: bytes) -> bytes:
    """Hash a line twice: whole, and without its chain fields."""
    unchained = _CHAIN_FIELDS.sub(b"", line)
    return hashlib.sha256(line).digest()[:_HALF] + hashlib.sha256(unchained).digest()[:_HALF]


def locate(sealed_marks: Iterable[bytes], total: int, lines: Iterable[bytes]) -> list[Finding]:
    """Say how `lines` differ from the `total` sealed ones."""
    layout = Layout("sealed line")
    last = first_rechained = last_rechained = rechained = 0
    # With no name, SQLite keeps a temporary database, and spills it to disk as it grows.
    with closing(sqlite3.connect("")) as index:
        index.execute("CREATE TABLE marks (origin INTEGER PRIMARY KEY, whole, unchained)")
        rows = ((each[:_HALF], each[_HALF:]) for each in sealed_marks)
        index.executemany("INSERT INTO marks VALUES (NULL, ?, ?)", rows)
        index.execute("CREATE INDEX by_whole ON marks (whole)")
        index.execute("CREATE INDEX by_unchained ON marks (unchained)")
        for number, each in enumerate(map(mark, lines), 1):
            origin = _origin(index, "whole", each[:_HALF], last)
            if not origin and (origin := _origin(index, "unchained", each[_HALF:], last)):
                first_rechained, last_rechained = first_rechained or number, number
                rechained += 1
            layout.add(number, origin)
            last = origin or last
    found = layout.findings(total)
    if rechained:
        message = (
            f"`prev` or `sequence` changed on {counted(rechained, 'line')}, and nothing else did"
        )
        found.append(Finding("rewritten", message, first_rechained, last_rechained))
    return sorted(found, key=lambda finding: finding.line or 0)


def _origin(index: sqlite3.Connection, column: str, half: bytes, last: int) -> int | None:
    """Find a sealed line by half a mark. Of equal lines, take the next after `last`, if any."""
    query = (
        f"SELECT coalesce((SELECT min(origin) FROM marks WHERE {column} = ? AND origin > ?),"
        f" (SELECT max(origin) FROM marks WHERE {column} = ?))"
    )
    origin: int | None = index.execute(query, (half, last, half)).fetchone()[0]
    return origin
