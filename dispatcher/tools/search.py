"""The tools that list and search. They show no name and no line that Read denies."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import regex
from pydantic import Field

from dispatcher.tools.files import lines_of, read_text
from dispatcher.tools.tool import BuiltIn, Scope, ToolError
from shp_trace.core import globs
from shp_trace.core.access import Access, Denied, path_access

SEARCH_SEC = 30.0
# A model's pattern can backtrack for years. `regex`, unlike `re`, can be given a time limit.
MATCH_SEC = 2.0
_MAX_ENTRIES = 1000
_MAX_LINE_CHARS = 300


def _denial(entry: os.DirEntry[str], scope: Scope) -> str | None:
    """Give the code with which Read denies an entry of a resolved folder, if it does."""
    path = Path(entry.path)
    try:
        # Windows has junctions too, which `is_symlink` does not count.
        if entry.is_symlink() or os.name == "nt":
            scope.check(path_access("Read", path.parent, path.name))
        else:
            scope.check(Access("Read", path.as_posix()))
    except Denied as denial:
        return denial.code
    return None


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)


def _readable_files(top: str, pattern: str, scope: Scope) -> Iterator[Path]:
    """Walk below `top` in order of name, entering no link to a folder and no `.git`."""
    wanted = regex.compile(globs.as_regex(globs.parse(pattern.removeprefix("./"))))
    give_up = time.monotonic() + SEARCH_SEC
    pending = _entries(top)[::-1]
    while pending:
        if time.monotonic() > give_up or scope.stopped():
            raise TimeoutError
        entry = pending.pop()
        denial = _denial(entry, scope)
        if entry.is_dir(follow_symlinks=False):
            enter = entry.name != ".git" and denial != "policy_deny"
            if enter and os.access(entry.path, os.R_OK | os.X_OK):
                pending += _entries(entry.path)[::-1]
        elif not denial and entry.is_file():
            path = Path(entry.path)
            if wanted.fullmatch(path.relative_to(top).as_posix(), timeout=MATCH_SEC):
                yield path


def _shown(path: Path, scope: Scope) -> str:
    inside = path.is_relative_to(scope.folder)
    return (path.relative_to(scope.folder) if inside else path).as_posix()


def _listing(found: Iterable[str], most: int) -> str:
    """Join up to `most` findings, and say so whenever the list is not the whole."""
    lines: list[str] = []
    try:
        for line in found:
            if len(lines) == most:
                lines.append(f"[There are more than these {most}.]")
                break
            lines.append(line)
    except TimeoutError:
        lines.append("[The search ran out of time. Use a smaller folder or a simpler pattern.]")
    return "\n".join(lines) or "[Nothing found.]"


class _Search(BuiltIn):
    path: str = "."

    def needs(self, folder: Path) -> list[Access]:
        return [path_access("Read", folder, self.path)]


class ListDirectory(_Search):
    """List a folder. The names of folders end with a slash."""

    def run(self, target: str, scope: Scope) -> str:
        readable = (entry for entry in _entries(target) if not _denial(entry, scope))
        return _listing((entry.name + "/" * entry.is_dir() for entry in readable), _MAX_ENTRIES)


class GlobFiles(_Search):
    """Find files below a folder by name."""

    pattern: str = Field(description="Such as **/*.py; only *, ? and ** are special")
    max_result: int = Field(200, ge=1)

    def run(self, target: str, scope: Scope) -> str:
        files = _readable_files(target, self.pattern, scope)
        return _listing((_shown(path, scope) for path in files), self.max_result)


class GrepFiles(_Search):
    """Find the lines that match a regular expression, in a file or below a folder."""

    pattern: str
    include: str = Field("*", description="Only files with such a name, as in *.py")
    max_result: int = Field(100, ge=1)

    def run(self, target: str, scope: Scope) -> str:
        try:
            wanted = regex.compile(self.pattern, regex.MULTILINE)
        except regex.error as error:
            raise ToolError(f"The pattern is not a regular expression: {error}") from error
        if not Path(target).is_dir():
            return _listing(_hits(wanted, Path(target), read_text(target), scope), self.max_result)
        return _listing(self._hits_below(target, wanted, scope), self.max_result)

    def _hits_below(self, top: str, wanted: regex.Pattern[str], scope: Scope) -> Iterator[str]:
        skipped = 0
        include = self.include if "/" in self.include else f"**/{self.include}"
        for path in _readable_files(top, include, scope):
            try:
                text = read_text(os.path.realpath(path))
            except (ToolError, OSError):
                skipped += 1
            else:
                yield from _hits(wanted, path, text, scope)
        if skipped:
            yield f"[Files not searched, being binary, too large or unreadable: {skipped}.]"


def _hits(wanted: regex.Pattern[str], path: Path, text: str, scope: Scope) -> Iterator[str]:
    if not wanted.search(text, timeout=MATCH_SEC):
        return
    # Matched again once redacted, or a secret could be spelled out one guess at a time.
    for number, line in enumerate(lines_of(scope.redact(text)), 1):
        if found := wanted.search(line, timeout=MATCH_SEC):
            start = max(found.start() - _MAX_LINE_CHARS // 2, 0)
            yield f"{_shown(path, scope)}:{number}:{line[start : start + _MAX_LINE_CHARS]}"
