"""Tells edits, removals, insertions and moves apart, given where each line first stood.

A line's *origin* is its number in the original, or None where it matches no original line. The
chain gives origins by `sequence`, and a seal by content. Only runs of consecutive origins are
kept, so memory grows with the damage and not with the file.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from shp_trace.core.text import counted
from shp_trace.seal.findings import Finding, numbered

MAX_RUNS = 500


@dataclass(eq=False)
class _Run:
    line: int
    origin: int | None
    length: int = 1

    @property
    def last_line(self) -> int:
        return self.line + self.length - 1

    @property
    def origins(self) -> range:
        return range(0) if self.origin is None else range(self.origin, self.origin + self.length)


class Layout:
    """Consecutive lines, each with its origin. `noun` is what messages call an original line."""

    def __init__(self, noun: str, first_origin: int = 1) -> None:
        self._noun = noun
        self._first_origin = first_origin
        self._runs: list[_Run] = []
        self._gave_up_at: int | None = None

    def add(self, line: int, origin: int | None) -> None:
        """Take the next line."""
        if self._gave_up_at:
            return
        run = self._runs[-1] if self._runs else None
        if run and origin == (None if run.origin is None else run.origin + run.length):
            run.length += 1
        elif len(self._runs) < MAX_RUNS:
            self._runs.append(_Run(line, origin))
        else:
            self._gave_up_at = line

    def findings(self, total: int | None = None) -> list[Finding]:
        """Explain every difference from the original, whose length is `total` where known."""
        kept, strays = _split(self._runs, self._first_origin)
        moved = _moved(strays, kept, total)
        strays = [run for run in strays if run not in moved]
        found = [
            Finding("reordered", f"{self._named([r.origins])} moved here", r.line, r.last_line)
            for r in moved
        ]
        line, origin = 0, self._first_origin
        for run in kept:
            added = [stray for stray in strays if line < stray.line < run.line]
            lost = _without(range(origin, run.origins.start), moved)
            found += self._between(added, lost, run.line)
            line, origin = run.last_line, run.origins.stop
        added = [stray for stray in strays if stray.line > line]
        if self._gave_up_at:
            message = "too many differences to list; those from here on are left out"
            found.append(Finding("broken", message, self._gave_up_at))
        elif total is None:
            found += self._between(added, [], 0)
        else:
            found += self._tail(added, _without(range(origin, total + 1), moved))
        return sorted(found, key=lambda finding: finding.line or 0)

    def _between(self, added: list[_Run], lost: list[range], next_line: int) -> list[Finding]:
        size = sum(run.length for run in added)
        if added and lost:
            message = f"{counted(size, 'line')} in place of {self._named(lost)}"
            if size == sum(map(len, lost)):
                message = f"no longer the same as {self._named(lost)}"
            return [Finding("edited", message, added[0].line, added[-1].last_line)]
        if lost:
            return [Finding("removed", f"{self._named(lost)} stood before this line", next_line)]
        return [Finding("inserted", self._newcomer(r), r.line, r.last_line) for r in added]

    def _tail(self, added: list[_Run], lost: list[range]) -> Iterator[Finding]:
        """After the last line in place, new lines stand for lost ones, then count as appended."""
        size, wanted = sum(run.length for run in added), sum(map(len, lost))
        if lost and not added:
            end = self._runs[-1].last_line if self._runs else None
            yield Finding("cut", f"the file ends here, without {self._named(lost)}", end)
        elif size <= wanted:
            yield from self._between(added, lost, 0)
        else:
            if lost:
                yield from self._between([_Run(added[0].line, None, wanted)], lost, 0)
            yield unsealed(added[0].line + wanted, added[-1].last_line)

    def _newcomer(self, run: _Run) -> str:
        if run.origin is None:
            return f"{counted(run.length, 'line')} that did not stand here"
        return f"an extra {self._named([run.origins])}"

    def _named(self, ranges: list[range]) -> str:
        return ", ".join(numbered(each[0], each[-1], self._noun) for each in ranges)


def unsealed(first: int, last: int) -> Finding:
    """Report lines that follow the sealed ones."""
    message = (
        f"{counted(last - first + 1, 'line')} added after sealing, which the seal does not cover"
    )
    return Finding("unsealed", message, first, last)


def _split(runs: list[_Run], first_origin: int) -> tuple[list[_Run], list[_Run]]:
    """Give the runs that stayed put (the most lines whose origins only rise), and the rest."""
    # Each choice: how many lines it keeps, the origin that it wants next, and its runs.
    choices: list[tuple[int, int, list[_Run]]] = [(0, first_origin, [])]
    for run in runs:
        start, stop = run.origins.start, run.origins.stop
        longer = [(n + stop - max(start, end), c) for n, end, c in choices if end < stop]
        if longer:
            size, chosen = max(longer, key=lambda choice: choice[0])
            choices.append((size, stop, [*chosen, run]))
    chosen = max(choices, key=lambda choice: choice[0])[2]
    kept, strays, wanted = [], [], first_origin
    for run in runs:
        if run not in chosen:
            strays.append(run)
            continue
        repeated = max(0, wanted - run.origins.start)
        if repeated:
            strays.append(_Run(run.line, run.origin, repeated))
        kept.append(_Run(run.line + repeated, run.origins[repeated], run.length - repeated))
        wanted = run.origins.stop
    return kept, strays


def _moved(strays: list[_Run], kept: list[_Run], total: int | None) -> list[_Run]:
    """Choose the runs out of order that stand nowhere else, and that the original can have had."""
    end = total or sum(run.length for run in strays) + (kept[-1].origins[-1] if kept else 0)
    moved: list[_Run] = []
    for run in strays:
        origins = run.origins
        if origins and origins[-1] <= end and _without(origins, kept + moved) == [origins]:
            moved.append(run)
    return moved


def _without(origins: range, runs: list[_Run]) -> list[range]:
    """Give the parts of `origins` that no run holds."""
    parts, start = [], origins.start
    for held in sorted((run.origins for run in runs), key=lambda each: each.start):
        parts.append(range(start, min(held.start, origins.stop)))
        start = max(start, held.stop)
    return [part for part in (*parts, range(start, origins.stop)) if part]
