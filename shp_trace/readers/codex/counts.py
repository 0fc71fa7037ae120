"""Finds the model calls of one rollout, logged as records, as running totals, or as both."""

from collections import Counter
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import astuple

from shp_trace.core.usage import Reading, Usage, reconciled
from shp_trace.core.usage.reading import Count, fields_of, parsed, unknown_in
from shp_trace.readers.codex.lines import Info, Payload, Total
from shp_trace.readers.protocol import Place


class _Usage(Struct, gc=False):
    input_tokens: Count = None
    cached_input_tokens: Count = None
    cache_write_input_tokens: Count = None
    output_tokens: Count = None
    reasoning_output_tokens: Count = None
    total_tokens: Count = None


_KNOWN = {"": fields_of(_Usage, "codex_rollout_budget_units")}


class Counted(Struct, gc=False):
    """One model call."""

    place: Place
    reading: Reading
    turn: str | None
    response_id: str | None = None
    mark: str | None = None
    """The running total that it brought about, which a replay keeps."""
    model: str | None = None
    inherited: bool = False
    review_ns: int | None = None
    """When the review began, if the count was passed on from one."""
    size: tuple[int, int] = (0, 0)

    def __post_init__(self) -> None:
        self.size = self.reading.usage.input_tokens or 0, self.reading.usage.output_tokens or 0


class Counts:
    """Both methods give a new call, or None. They raise `BadUsage`."""

    def __init__(self) -> None:
        self.has_records = False
        self.has_gap = False
        """A running total follows from none of the calls before it."""
        self.may_inherit = False
        self._unmarked: list[Counted] = []
        self._latest: Counted | None = None
        self._previous: Total | None = None
        self._recorded: tuple[int, int] | None = None
        """The running total on the latest record."""
        self._reached: set[tuple[int, int]] = set()
        self._marks: Counter[str] = Counter()
        self._since_restart: set[Total] = set()
        self._resting: set[Total | None] = set()

    def rest(self) -> None:
        """Another thread's totals may follow, after which the latest of these is repeated."""
        self._resting.add(self._previous)

    def is_repeat(self, info: Info) -> bool:
        total = info.total_token_usage
        if total is None:
            return info.last_token_usage is None
        return total == self._previous or (bool(self._resting) and total in self._resting)

    def record(self, said: Payload, place: Place, turn: str | None) -> Counted | None:
        call = Counted(place, _reading(said.usage or {}), said.turn_id or turn, said.response_id)
        total, latest, self._latest = said.thread_token_usage, self._latest, None
        self._recorded = _size(total) if total else None
        # Once there are records, a like one may be the next call's, unless its total is the same.
        may_repeat = not self.has_records or self._recorded == _size(self._previous or Total())
        self.has_records = True
        if latest and may_repeat and latest.size == call.size and latest.turn in (None, call.turn):
            latest.response_id = said.response_id  # Its running total came first.
            return None
        if total:
            self._follow(total, call.size)
        self._unmarked.append(call)
        return call

    def running_total(self, info: Info, place: Place, turn: str | None) -> Counted | None:
        """Take one that is no repeat."""
        total, previous = info.total_token_usage, self._previous
        self._previous = total or previous
        last = info.last_token_usage
        if last is None and total is not None:
            last = _growth(previous, total)
        if self._unmarked and last and self._mirrors(last, total):
            return None
        call = Counted(place, _reading(last or {}), turn)
        # After a compaction or an overflow, the total alone is set, to the size of the context.
        if not any(call.size):
            return None
        if total is not None:
            if call.size == _size(total):
                self._since_restart.clear()
            elif total in self._since_restart:
                return None
            elif previous is None:
                call.turn = None  # It may be the last call of the thread that this one came from.
            self._follow(total, call.size)
            call.mark = self._mark(total)
        self._latest = call
        return call

    def _mirrors(self, last: dict[str, Any], total: Total | None) -> bool:
        """Take a running total, if it repeats a record. A compaction's record has none."""
        size = last.get("input_tokens") or 0, last.get("output_tokens") or 0
        records, self._unmarked = self._unmarked, []
        if total is None or not any(size):
            return True
        call = next((each for each in records if each.size == size), None)
        if call is None:
            given = parsed(last, _Usage)  # Checked only now, since only now are they subtracted.
            size = given.input_tokens or 0, given.output_tokens or 0
            if _before(total, size) == self._recorded:
                return False  # It goes on from that record, so it is the next call's.
            if _size(total) not in self._reached:
                self._follow(total, size)
        (call or records[-1]).mark = self._mark(total)
        self._reached.add(_size(total))
        return True

    def _follow(self, total: Total, size: tuple[int, int]) -> None:
        before = _before(total, size)
        if before not in self._reached and before[0] > 0:
            is_first = not self._reached
            self.has_gap = self.has_gap or not (is_first and self.may_inherit)
        self._reached.add(_size(total))

    def _mark(self, total: Total) -> str:
        self._since_restart.add(total)
        mark = f"{total.input_tokens}:{total.cached_input_tokens}:{total.output_tokens}"
        nth = self._marks.get(mark, 0)
        self._marks[mark] = nth + 1
        return f"{mark}:{nth}" if nth else mark


def _size(total: Total) -> tuple[int, int]:
    return total.input_tokens, total.output_tokens


def _before(total: Total, size: tuple[int, int]) -> tuple[int, int]:
    return total.input_tokens - size[0], total.output_tokens - size[1]


def _growth(previous: Total | None, total: Total) -> dict[str, Any]:
    grown = [
        now - was for now, was in zip(astuple(total), astuple(previous or Total()), strict=True)
    ]
    counts: dict[str, Any] = to_builtins(total if min(grown) < 0 else Total(*grown))
    return counts


def _reading(raw: dict[str, Any]) -> Reading:
    given = parsed(raw, _Usage)
    usage = Usage(
        given.input_tokens,
        given.output_tokens,
        given.cached_input_tokens or 0,
        given.cache_write_input_tokens or None,
        reasoning_tokens=given.reasoning_output_tokens or None,
    )
    total = given.total_tokens if given.input_tokens else None
    return Reading(reconciled(usage, total), (), unknown_in(raw, _KNOWN))
