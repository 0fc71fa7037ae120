"""Works out which logs are new to a store or an archive, and which have only grown."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from shp_trace.core.text import counted
from shp_trace.core.version import __version__
from shp_trace.readers.lines import MAX_LINE_BYTES, DamagedFile, chunks, open_bytes
from shp_trace.readers.protocol import Resume, Source
from shp_trace.readers.registry import READERS

_HEAD_BYTES = 4096

Kept = dict[str, Any]
"""What was noted of a source when it was last read: `bytes`, `lines`, `sha256` and its marks."""


@dataclass
class Change:
    source: Source
    marks: dict[str, str | None]
    earlier: Kept | None = None
    """The same file, when it was no longer than now."""
    unchanged: bool = False


@dataclass
class Plan:
    to_read: list[Change] = field(default_factory=list)
    unchanged: list[Change] = field(default_factory=list)

    def notes(self) -> list[str]:
        if older := sum(map(_is_outdated, self.unchanged)):
            return [
                f"Another release of shp-trace read {counted(older, 'file')} of these. "
                "--reread reads them again, for what today's readers find."
            ]
        return []


def plan(sources: Iterable[Source], kept: Iterable[Kept], reread: bool = False) -> Plan:
    """A file is known by its content, so one that was renamed or compressed is not new."""
    by_stamp, by_head, by_name = {}, defaultdict(list), defaultdict(list)
    for each in kept:
        by_stamp[each["stamp"]] = each
        by_head[each["head"]].append(each)
        # Caught within its first line, a file has yet to show the head that it will have.
        if each["lines"] == 0 and each["bytes"] < _HEAD_BYTES:
            by_name[Path(each["file"]).absolute()].append(each)
    changes = []
    for source in sources:
        if source.keys is not None:
            changes.append(_rewritten(source, source.keys, by_head))
            continue
        path = Path(source.path)
        status = path.stat()
        stamp = _hash(f"{path.resolve()}:{status.st_ino}:{status.st_size}:{status.st_ctime_ns}")
        if stamp in by_stamp:
            marks = {"stamp": stamp, "head": by_stamp[stamp]["head"]}
            changes.append(Change(source, marks, by_stamp[stamp], unchanged=True))
        else:
            change = Change(source, {"stamp": stamp, "head": _head(source)})
            _compare(change, by_head[change.marks["head"]] + by_name[Path(source.file).absolute()])
            changes.append(change)
    for change in changes:
        change.unchanged &= not reread
    result = _sorted_out(changes)
    for change in result.to_read:
        change.marks["read_by"] = __version__
    for change in result.unchanged:
        change.marks["read_by"] = (change.earlier or {}).get("read_by")
    return result


def _rewritten(source: Source, keys: Sequence[str], by_head: dict[str, list[Kept]]) -> Change:
    """An earlier copy that has rows which this one lacks is kept beside it."""
    head, content = _head(source), hashlib.sha256(Path(source.path).read_bytes()).hexdigest()

    def stamp(rows: int) -> str:
        return f"{rows}:{_hash(repr(keys[:rows]))}"

    change = Change(source, {"stamp": stamp(len(keys)), "head": head})
    for earlier in sorted(
        by_head[head], key=lambda each: (each["sha256"] == content, each["bytes"])
    ):
        rows = earlier["stamp"].partition(":")[0]
        if rows.isdigit() and earlier["stamp"] == stamp(int(rows)):
            change.earlier, change.unchanged = earlier, earlier["sha256"] == content
    return change


def _is_outdated(change: Change) -> bool:
    return change.marks["read_by"] != __version__


def _sorted_out(changes: list[Change]) -> Plan:
    # A conversation is read as a whole, since its files speak of each other.
    moved = {c.source.group for c in changes if c.source.group and not c.unchanged}
    result = Plan()
    continued: set[int] = set()
    for change in sorted(changes, key=lambda each: each.unchanged):
        if change.unchanged and change.source.group not in moved:
            result.unchanged.append(change)
            continue
        if change.earlier and id(change.earlier) in continued:
            # Two copies have grown from one file, and only one can go on from it.
            anew = replace(change.source, resume=None, digest=None, size=0, lines=0)
            change = Change(anew, change.marks)
        continued.add(id(change.earlier))
        result.to_read.append(change)
    order = {id(change.source.path): place for place, change in enumerate(changes)}
    result.to_read.sort(key=lambda change: order[id(change.source.path)])
    return result


def _compare(change: Change, candidates: list[Kept]) -> None:
    source = change.source
    for earlier in sorted(candidates, key=lambda each: -each["bytes"]):
        with suppress(DamagedFile):
            digest, begun, more = _prefix(source, earlier["bytes"])
            if digest.hexdigest() == earlier["sha256"]:
                change.earlier, change.unchanged = earlier, not more
                if more and READERS[source.format].traits.appendable:
                    source.resume = Resume(earlier["bytes"], earlier["lines"] + 1, begun)
                    source.digest, source.size, source.lines = (
                        digest,
                        earlier["bytes"],
                        earlier["lines"],
                    )
                return


def _prefix(source: Source, size: int) -> tuple[Any, bytes, bool]:
    """Hash the first `size` bytes. Give also the line that they end in, and whether more follow."""
    digest, begun = hashlib.sha256(), b""
    for chunk in chunks(source.path, source.file):
        part = chunk[:size]
        digest.update(part)
        end = part.rfind(b"\n")
        begun = part[end + 1 :] if end >= 0 else (begun + part)[:MAX_LINE_BYTES]
        size -= len(part)
        if len(part) < len(chunk):
            return digest, begun, True
    return digest, begun, False


def _head(source: Source) -> str:
    with open_bytes(source.path) as file, suppress(EOFError):
        return hashlib.sha256(file.readline(_HEAD_BYTES).rstrip()).hexdigest()
    return ""


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
