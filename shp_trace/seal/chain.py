"""Checks a stream's `prev` chain, which needs no seal and no key.

`prev` shows that something changed, and `sequence` shows what: see `layout`.
"""

import hashlib
from collections import deque
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import msgspec

from shp_trace.core.text import counted
from shp_trace.seal.findings import Finding
from shp_trace.seal.layout import MAX_RUNS, Layout

# How far ahead to look for a line's true successor, past lines inserted between the two.
_LOOKAHEAD = 64
_NOUN = "record"


class _Fields(msgspec.Struct, gc=False):
    prev: str
    sequence: Annotated[int, msgspec.Meta(ge=1, le=2**53)]


_decode = msgspec.json.Decoder(_Fields).decode


class _Link(NamedTuple):
    line: int
    digest: str
    prev: str | None
    """None on a line that is no part of a chain."""
    sequence: int
    is_json: bool


@dataclass
class _Stretch:
    """Lines that one chain should hold together."""

    layout: Layout
    first_break: int | None = None


@dataclass
class _Outsiders:
    """Consecutive lines without `prev`."""

    first: int
    last: int
    hold_json: bool = False


@dataclass
class Chain:
    """Takes a file's lines in order, and says where its chain does not hold."""

    chained_lines: int = 0
    _line: int = 0
    _ahead: deque[_Link] = field(default_factory=deque)
    _found: list[Finding] = field(default_factory=list)
    _stretch: _Stretch = field(default_factory=lambda: _Stretch(Layout(_NOUN)))
    _outsiders: _Outsiders | None = None
    _digest: str = ""
    _next_sequence: int = 1
    _first_digest: str | None = None

    def add(self, line: bytes) -> None:
        """Take the next line, without its line end."""
        self._line += 1
        self._ahead.append(_link(self._line, line))
        if len(self._ahead) > _LOOKAHEAD:
            self._step()

    def finish(self) -> list[Finding]:
        """Give the findings, once the last line is in."""
        while self._ahead:
            self._step()
        self._pass_outsiders()
        self._close_stretch(1)
        return sorted(self._found, key=lambda finding: finding.line or 0)

    def _step(self) -> None:
        link = self._ahead.popleft()
        if link.prev is None:
            self._outsiders = self._outsiders or _Outsiders(link.line, link.line)
            self._outsiders.last = link.line
            self._outsiders.hold_json |= link.is_json
        else:
            self._place(link)
        self._digest = link.digest

    def _place(self, link: _Link) -> None:
        self.chained_lines += 1
        follows = link.prev == self._digest
        starts = link.prev == "" and link.sequence == 1
        if starts and self._first_digest not in (None, link.digest):
            self._pass_outsiders()
            self._close_stretch(1)
            self._report(Finding("joined", "another chain starts here", link.line))
        elif self._outsiders and follows:
            # Another writer's records have their own numbers, and a torn line has none.
            first = link.sequence if self._outsiders.hold_json else self._next_sequence
            self._pass_outsiders()
            self._close_stretch(first)
        elif not follows:
            if self._outsiders:
                for line in range(self._outsiders.first, self._outsiders.last + 1):
                    self._stretch.layout.add(line, None)
                self._outsiders = None
            self._stretch.first_break = self._stretch.first_break or link.line
        if starts:
            self._first_digest = link.digest
        self._next_sequence = link.sequence + 1
        self._stretch.layout.add(link.line, None if self._disowned(link) else link.sequence)

    def _disowned(self, link: _Link) -> bool:
        """Whether the record that should follow this one names another line as its `prev`."""
        claimed = False
        for later in self._ahead:
            if later.prev == link.digest:
                return False
            if not later.prev:
                break
            claimed |= later.sequence == link.sequence + 1
        return claimed

    def _pass_outsiders(self) -> None:
        """Report lines without `prev` that the chain itself does not contradict."""
        if lines := self._outsiders:
            size = counted(lines.last - lines.first + 1, "line")
            kind, message = "torn", f"{size} with no whole record, as a crash leaves"
            if lines.hold_json:
                kind, message = "unchained", f"{size} without `prev`; only a seal can check such"
            self._report(Finding(kind, message, lines.first, lines.last))
        self._outsiders = None

    def _close_stretch(self, next_sequence: int) -> None:
        found = self._stretch.layout.findings()
        if not found and (line := self._stretch.first_break):
            found = [Finding("broken", "`prev` is not the hash of the line before", line)]
        for finding in found:
            self._report(finding)
        self._stretch = _Stretch(Layout(_NOUN, next_sequence))

    def _report(self, finding: Finding) -> None:
        # Notes fill only half of the list, so that they cannot crowd out a failure.
        if len(self._found) < (2 if finding.fails else 1) * MAX_RUNS:
            self._found.append(finding)


def _link(number: int, line: bytes) -> _Link:
    digest = hashlib.sha256(line).hexdigest()
    try:
        fields = _decode(line)
    except (ValueError, RecursionError):
        return _Link(number, digest, None, 0, is_json(line))
    if len(fields.prev) not in (0, len(digest)):
        return _Link(number, digest, None, 0, True)
    return _Link(number, digest, fields.prev, fields.sequence, True)


def is_json(line: bytes) -> bool:
    """Whether a line is a whole JSON value."""
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
