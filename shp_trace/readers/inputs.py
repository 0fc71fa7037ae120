"""Finds the logs among the files, folders and pipes that were named."""

import os
import shutil
import stat
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from operator import attrgetter
from pathlib import Path
from typing import cast

from shp_trace.core.errors import InputError
from shp_trace.core.workers import mapped
from shp_trace.readers.formats import Found, recognise
from shp_trace.readers.protocol import Source, Unpacker
from shp_trace.readers.registry import READERS

_OWN_FILES = (".meta.json", ".seal")
_NO_LOGS = (".git", "tool-results")  # Claude Code saves long outputs there, which may be anything.
_PIECE_FILES = 1024

File = tuple[str, str]
"""A file's path and its name, which differ for a pipe."""
Identity = tuple[int, int] | str
Look = tuple[File, str, Identity, int, Found | InputError]
"""A file, the name to show, what tells it from others, its size, and what it is."""


@dataclass
class Inputs:
    """The logs that were found, and the other files."""

    sources: list[Source] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """The files that may be logs and could not be read, each with the cause."""
    found: list[str] = field(default_factory=list)
    """Says where the logs were, if the user did not."""

    def notes(self) -> list[str]:
        notes = self.found + [f"{file}: skipped: {cause}" for file, cause in self.unread.items()]
        if not self.passed_over:
            return notes
        count = len(self.passed_over)
        names = ", ".join(self.passed_over[:3]) + (", ..." if count > 3 else "")
        what = "file that is not a log" if count == 1 else "files that are not logs"
        return [*notes, f"Passed over {count:,} {what}: {names}"]


def find_inputs(
    names: Iterable[str],
    scratch: Path | None = None,
    formats: Container[str] = READERS,
    vital: Callable[[str], bool] = lambda name: True,
    workers: int = 1,
) -> Inputs:
    """Look at each file once. A pipe is copied to `scratch`, since it is read twice.

    A file that cannot be read stops the others only if it is `vital`.
    """
    inputs = Inputs()
    kin: list[tuple[str, str]] = []
    taken: set[Identity] = set()
    files = (file for each in names for file in _files(each, scratch))
    looks = mapped(_look_at, iter(lambda: list(islice(files, _PIECE_FILES)), []), workers)
    for (path, name), shown, identity, size, found in chain.from_iterable(looks):
        if identity in taken:
            continue
        taken.add(identity)
        try:
            if isinstance(found, InputError):
                raise found
            if found and found[0] in formats:
                format, claim = found
                kin += zip(repeat(claim.group or ""), claim.kin)
                source = Source(path, shown, format, claim.group, stored=size)
                inputs.sources += _sources(source, scratch)
            elif not (found or shown.endswith(_OWN_FILES)):
                inputs.passed_over.append(shown)
        except FileNotFoundError:
            continue
        except InputError as error:
            if vital(name):
                raise
            inputs.unread[shown] = str(error).removeprefix(shown).removeprefix(":1").lstrip(": ")
    families = _joined(kin)
    for nth, source in enumerate(inputs.sources):
        source.source_id, source.group = nth, families.get(source.group, source.group)
    return inputs


def _look_at(files: list[File]) -> list[Look]:
    looks: list[Look] = []
    for file in files:
        path, name = file
        # One object is sent back from a worker once, and an equal copy would be sent again.
        shown = name if name.isascii() else name.encode(errors="replace").decode()
        try:
            status = os.stat(path)
        except FileNotFoundError:
            continue  # Its program has renamed it since the folder was listed.
        if status.st_size:
            try:
                found: Found | InputError = recognise(path, shown, status.st_size)
            except InputError as error:
                found = error
            looks.append((file, shown, _identity(path, status), status.st_size, found))
    return looks


def _sources(file: Source, scratch: Path | None) -> list[Source]:
    reader = READERS[file.format]
    if not hasattr(reader, "unpack"):
        return [file]
    if scratch is None:
        return []
    folder = Path(tempfile.mkdtemp(dir=scratch))
    return [
        Source(
            str(each.path),
            f"{file.file}#{each.id}",
            file.format,
            each.id,
            stored=each.path.stat().st_size,
            keys=each.keys,
        )
        for each in cast(Unpacker, reader).unpack(Path(file.path), file.file, folder)
    ]


def _joined(pairs: list[tuple[str, str]]) -> dict[str | None, str]:
    """Give each group the first name of all that it is linked with, however distantly."""
    links = defaultdict(list)
    for one, other in pairs:
        links[one].append(other)
        links[other].append(one)
    names: dict[str | None, str] = {}
    for first in sorted(links):
        waiting = [first]
        while waiting:
            if (group := waiting.pop()) not in names:
                names[group] = first
                waiting += links[group]
    return names


def _files(name: str, scratch: Path | None) -> Iterator[File]:
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    try:
        mode = stat.S_IFIFO if name == "-" else path.stat().st_mode
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}.") from error
    if stat.S_ISDIR(mode):
        yield from ((file, file) for file in _walk(str(path), set()))
    elif stat.S_ISREG(mode):
        yield str(path), name
    elif scratch and (stat.S_ISFIFO(mode) or path.match("/dev/stdin")):
        copy = scratch / f"pipe-{os.urandom(8).hex()}"
        with copy.open("wb") as out:
            if name == "-":
                shutil.copyfileobj(sys.stdin.buffer, out)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, out)
        yield str(copy), "<stdin>" if name == "-" else name
    else:
        raise InputError(f"{name}: not a file or a folder.")


def _identity(path: str, status: os.stat_result) -> Identity:
    # Some network drives give every file the inode 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _walk(folder: str, entered: set[Identity]) -> Iterator[str]:
    if (identity := _identity(folder, os.stat(folder))) in entered:
        return
    entered.add(identity)
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=attrgetter("name"))
    for entry in entries:
        path = entry.name if folder == "." else entry.path
        if entry.is_file():
            yield path
        elif entry.is_dir() and entry.name not in _NO_LOGS:
            yield from _walk(path, entered)
