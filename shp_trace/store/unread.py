"""Keeps the doubt about a log that could not be read, until that file is read.

Such a file has no content to be known by, so it is known by its path.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from shp_trace.readers.inputs import Inputs
from shp_trace.store.archive import Archive

FOLDER = "unread"
PROBLEM = {"line": 1, "code": "unreadable_file", "skipped": True}
_MENDED = ".mended"


class Unread(NamedTuple):
    file: str
    path: str
    cause: str


class Found:
    """What one run found. It also gives up the files that are gone from the folders `swept`."""

    def __init__(self, inputs: Inputs, swept: Sequence[str]) -> None:
        self._inputs, self._swept = inputs, [Path(_path(name)) for name in swept]
        self._unread = [Unread(file, _path(file), cause) for file, cause in inputs.unread.items()]

    def beyond(self, kept: Iterable[str]) -> list[Unread]:
        known = set(kept)
        return [each for each in self._unread if each.path not in known]

    def mended(self, kept: Iterable[str]) -> set[str]:
        if not (paths := set(kept) - {each.path for each in self._unread}):
            return set()
        # A conversation in a database is named `FILE#ID`.
        sources = self._inputs.sources
        read = {_path(s.file if s.keys is None else s.file.rpartition("#")[0]) for s in sources}
        return {p for p in paths if p in read or any(map(Path(p).is_relative_to, self._swept))}


def note_in_store(db: duckdb.DuckDBPyConnection, found: Found) -> None:
    """Bring an ingest's `files`, `changes` and `read_problems` up to date. `stamp` has the path."""
    kept = dict(db.execute("SELECT stamp, source_id FROM files WHERE format IS NULL").fetchall())
    for path in found.mended(kept):
        db.execute("INSERT INTO changes (source_id, replaces) VALUES (?, TRUE)", [kept[path]])
    for each in found.beyond(kept):
        (source_id,) = db.execute(
            "INSERT INTO files (source_id, file, stamp) "
            "SELECT max(source_id) + 1, ?, ? FROM files RETURNING source_id",
            [each.file, each.path],
        ).fetchall()[0]
        db.execute(
            "INSERT INTO read_problems (source_id, cause, line, code, skipped) VALUES (?,?,?,?,?)",
            [source_id, each.cause, *PROBLEM.values()],
        )
    if kept:
        changed = "source_id IN (SELECT source_id FROM changes)"
        db.execute(f"DELETE FROM files WHERE format IS NULL AND {changed}")


def note_in_archive(archive: Archive, found: Found) -> None:
    """Each doubt is a file, and a second file ends it, since nothing in an archive is changed."""
    names, kept = set(archive.listing(FOLDER)), in_archive(archive)
    paths = [each.path for each in kept.values()]
    mended = found.mended(paths)
    written: dict[str, Any] = {name + _MENDED: {} for name in kept if kept[name].path in mended}
    for each in found.beyond(paths):
        key = hashlib.sha256(each.path.encode()).hexdigest()[:32]
        times = sum(name.startswith(key) and name.endswith(_MENDED) for name in names)
        written[f"{key}-{times}.json"] = each._asdict()
    for name, content in written.items():
        with archive.writing(f"{FOLDER}/{name}") as out:
            out.write(json.dumps(content).encode())


def in_archive(archive: Archive) -> dict[str, Unread]:
    names = archive.listing(FOLDER)
    ended = {name.removesuffix(_MENDED) for name in names if name.endswith(_MENDED)}
    standing = [name for name in names if name.removesuffix(_MENDED) not in ended]
    said = archive.documents([f"{FOLDER}/{name}" for name in standing])
    return {
        name: Unread(*(each[field] for field in Unread._fields))
        for name, each in zip(standing, said, strict=True)
    }


def _path(file: str) -> str:
    return os.path.realpath(os.path.expanduser(file)).encode(errors="replace").decode()  # noqa: PTH111
