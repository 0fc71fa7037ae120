"""The time range and the trace that a question is about."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from shp_trace.core.errors import InputError
from shp_trace.engine.text import literal

Moment = str | date | datetime
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTH = re.compile(r"\d{4}-\d{2}")

# Each table that a scope narrows, and the time that decides. `all_NAME` is the whole of it.
SCOPED = {
    "events": "time_ns",
    "records": "time_ns",
    "charges": "time_ns",
    "tool_calls": "time_ns",
    "accesses": "time_ns",
    "spans": "start_ns",
    "lineage": "start_ns",
    "agents": "start_ns",
    "capabilities": "start_ns",
    "trees": "start_ns",
}


@dataclass(frozen=True)
class Scope:
    since_ns: int | None = None
    until_ns: int | None = None
    trace: str | None = None
    zone: tzinfo = UTC
    conversation: tuple[str, ...] = ()
    """In place of `trace`, the traces of a conversation that has several."""

    @classmethod
    def of(cls, since: Moment | None, until: Moment | None, tz: str, trace: str | None) -> "Scope":
        zone = _zone(tz)
        since_ns, until_ns = _instant(since, zone), _instant(until, zone)
        if since_ns is not None and until_ns is not None and since_ns >= until_ns:
            raise InputError(
                f"Nothing is at or after {since} and before {until}: a range leaves out its end."
            )
        return cls(since_ns, until_ns, None if trace is None else trace.strip().lower(), zone)

    @property
    def has_range(self) -> bool:
        return self.since_ns is not None or self.until_ns is not None

    @property
    def is_whole(self) -> bool:
        return not self.has_range and not self.traces

    @property
    def traces(self) -> tuple[str, ...]:
        return self.conversation if self.trace is None else (self.trace,)

    def condition(self, column: str) -> str:
        tests = {f"{column} >=": self.since_ns, f"{column} <": self.until_ns}
        given = [f"{test} {literal(value)}" for test, value in tests.items() if value is not None]
        if self.traces:
            given.append(f"trace_id IN ({', '.join(map(literal, self.traces))})")
        return " AND ".join(given) or "TRUE"

    def local(self, ns: int) -> datetime:
        return (_EPOCH + timedelta(microseconds=ns // 1000)).astimezone(self.zone)


def to_ns(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name.upper() in ("UTC", "Z") else ZoneInfo(name)
    except (OSError, ZoneInfoNotFoundError, ValueError):
        raise InputError(
            f"{name!r} is not a time zone. Use a name such as Europe/Berlin or UTC."
        ) from None


def _instant(given: Moment | None, zone: tzinfo) -> int | None:
    if given is None:
        return None
    if isinstance(given, str):
        text = given.strip()
        try:
            given = datetime.fromisoformat(f"{text}-01" if _MONTH.fullmatch(text) else text)
        except ValueError:
            raise InputError(
                f"{text!r} is not a time. Write 2026-03, 2026-03-14 or 2026-03-14T09:30."
            ) from None
    moment = given if isinstance(given, datetime) else datetime.combine(given, time())
    return max(-(2**63) + 1, min(2**63 - 1, to_ns(moment.replace(tzinfo=moment.tzinfo or zone))))
