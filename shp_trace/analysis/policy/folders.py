"""Sums paths up as a few patterns that cover them all: folders, and here and there a file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from shp_trace.core.resources import home_of, is_anchored

MOST_FOLDERS = 16
_MOST_FILES, _MOST_SIBLINGS = 6, 3
# What a rule would read as something else. `?` matches it, and little more.
_SPECIAL = re.compile(r"[*?\\\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]|^\s|\s$")

Parts = tuple[str, ...]
"""A path by its names. The first is where it starts: `.`, `~`, `..`, a drive, or empty for `/`."""


def patterns_for(paths: Iterable[tuple[str | None, str]]) -> list[str]:
    """Each path comes after its agent's working folder, and within that it is made relative."""
    by_folder: defaultdict[Parts, set[Parts]] = defaultdict(set)
    for folder, path in paths:
        parts = _parts(folder, path)
        by_folder[parts[:-1]].add(parts)
    if (".",) in by_folder.get((), ()):  # A search of the whole working folder.
        by_folder[(".",)] = set()
    folders = {
        folder
        for folder, files in by_folder.items()
        if not files or (not _is_top(folder) and (folder[0] == "." or len(files) > 1))
    }
    files = {file for each in by_folder.values() for file in each}
    folders, files = _merged(folders, files)
    loose = Counter(file[:-1] for file in files)
    named = {(*file[:-1], "*") if loose[file[:-1]] > _MOST_FILES else file for file in files}
    return sorted(map(_text, named | {(*folder, "**") for folder in folders}), key=_order)


def _parts(folder: str | None, path: str) -> Parts:
    home = home_of(folder or "")
    for start, name in ((folder, "."), (home, "~")):
        if start and f"{path}/".startswith(start.rstrip("/") + "/"):
            path = name + path[len(start.rstrip("/")) :]
            break
    if not is_anchored(path) and path.split("/")[0] not in (".", ".."):
        path = f"./{path}"
    return tuple(_SPECIAL.sub("?", name) for name in path.rstrip("/").split("/"))


def _is_top(folder: Parts) -> bool:
    """Say whether a folder is too wide to allow for the sake of some files in it."""
    path = "/".join(folder)
    return len(folder) < 2 or folder[-1] == ".." or path in (home_of(path), "/home", "/Users")


def _merged(folders: set[Parts], files: set[Parts]) -> tuple[set[Parts], set[Parts]]:
    """Let a folder stand for what is below it, from the deepest up, while that saves enough."""
    for depth in range(max(map(len, folders | files), default=0) - 1, 0, -1):
        folders, files = _uncovered(folders, folders, 0), _uncovered(files, folders, 1)
        deeper = (path for path in folders | files if len(path) > depth)
        below = Counter(path[:depth] for path in deeper)
        excess = len(folders) + len(files) - MOST_FOLDERS
        for folder, count in sorted(below.items(), key=lambda each: (-each[1], each[0])):
            is_wanted = count > _MOST_SIBLINGS or (excess > 0 and count > 1)
            if not _is_top(folder) and is_wanted:
                folders.add(folder)
                excess -= count - 1
    if sum(folder[0] == "." for folder in _uncovered(folders, folders, 0)) > MOST_FOLDERS:
        folders.add((".",))
    return _uncovered(folders, folders, 0), _uncovered(files, folders, 1)


def _uncovered(paths: set[Parts], folders: set[Parts], itself: int) -> set[Parts]:
    return {p for p in paths if not any(p[:n] in folders for n in range(1, len(p) + itself))}


def _text(parts: Parts) -> str:
    text = "/".join(parts) or "/"
    return text if is_anchored(text[2:]) else text.removeprefix("./")


def _order(pattern: str) -> tuple[bool, str]:
    return is_anchored(pattern), pattern
