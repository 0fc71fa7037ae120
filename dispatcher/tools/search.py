"""The tools that list and search. They show no name and no line that Read denies."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import re2
from pydantic import Field

from dispatcher.tools.files import lines_of, read_text
from dispatcher.tools.tool import BuiltIn, Scope, ToolError
from shp_trace.core import globs
from shp_trace.core.access import Access, Denied, path_access

SEARCH_SEC = 30.0
MAX_PATTERN_CHARS = 4096
# A match cannot be interrupted, and takes at worst the text's length times the pattern's size.
MAX_MATCH_STEPS = 3 * 10**8
_MAX_ENTRIES = 1000
_MAX_LINE_CHARS = 300


class _Pattern:
    """A pattern that the model wrote. RE2 runs it in linear time and at most 8 MiB."""

    def __init__(self, source: str, scope: Scope) -> None:
        if len(source) > MAX_PATTERN_CHARS:
            raise ToolError(f"The pattern is over the limit of {MAX_PATTERN_CHARS:,} characters.")
        options = re2.Options()
        options.log_errors, options.never_capture = False, True
        try:
            # What is left out is the marks of a glob's wildcards, which no name holds.
            self._compiled = re2.compile(source.encode(errors="ignore").decode(), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            raise ToolError(
                f"The pattern is not a regular expression that RE2 can run: {cause}. "
                "It has no look-around and no back-references, and repeats up to 1,000 times."
            ) from None
        self._scope, self._give_up = scope, time.monotonic() + SEARCH_SEC
        self.most_chars = MAX_MATCH_STEPS // self._compiled.programsize

    def check_time(self) -> None:
        if time.monotonic() > self._give_up or self._scope.stopped():
            raise TimeoutError

    def start_in(self, text: str) -> int | None:
        """Give where the first match starts."""
        if len(text) > self.most_chars:
            raise TimeoutError
        self.check_time()
        found = self._compiled.search(text.encode(errors="replace").decode())
        return int(found.start()) if found else None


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
    wanted = _Pattern(rf"\A(?:{globs.as_regex(globs.parse(pattern.removeprefix('./')))})\z", scope)
    pending = _entries(top)[::-1]
    while pending:
        wanted.check_time()
        entry = pending.pop()
        denial = _denial(entry, scope)
        if entry.is_dir(follow_symlinks=False):
            enter = entry.name != ".git" and denial != "policy_deny"
            if enter and os.access(entry.path, os.R_OK | os.X_OK):
                pending += _entries(entry.path)[::-1]
        elif not denial and entry.is_file():
            path = Path(entry.path)
            if wanted.start_in(path.relative_to(top).as_posix()) is not None:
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

    pattern: str = Field(description="In RE2's syntax: no look-around or back-references")
    include: str = Field("*", description="Only files with such a name, as in *.py")
    max_result: int = Field(100, ge=1)

    def run(self, target: str, scope: Scope) -> str:
        wanted = _Pattern(f"(?m){self.pattern}", scope)
        if not Path(target).is_dir():
            return _listing(_hits(wanted, Path(target), read_text(target), scope), self.max_result)
        return _listing(self._hits_below(target, wanted, scope), self.max_result)

    def _hits_below(self, top: str, wanted: _Pattern, scope: Scope) -> Iterator[str]:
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


def _hits(wanted: _Pattern, path: Path, text: str, scope: Scope) -> Iterator[str]:
    # Redacted before any match, or a secret could be spelled out one guess at a time.
    text = scope.redact(text)
    if len(text) <= wanted.most_chars and wanted.start_in(text) is None:
        return
    for number, line in enumerate(lines_of(text), 1):
        if (found := wanted.start_in(line)) is not None:
            start = max(found - _MAX_LINE_CHARS // 2, 0)
            yield f"{_shown(path, scope)}:{number}:{line[start : start + _MAX_LINE_CHARS]}"
