"""The parts of OpenCode's rows that we read, gathered by session. Times are in milliseconds."""

from typing import Any

from msgspec import Raw, Struct, field

from shp_trace.readers.decoding import LineDecoder
from shp_trace.readers.lines import records_of
from shp_trace.readers.protocol import Place, Sink, Source

_NULL = Raw(b"null")
_LAST_MS = 2**63 // 10**6


class Times(Struct, gc=False):
    created: float | None = None
    completed: float | None = None
    start: float | None = None
    end: float | None = None


class Metadata(Struct, rename="camel", gc=False):
    session_id: Any = None
    exit: Any = None
    background: Any = None


class State(Struct, gc=False):
    status: str | None = None
    error: Any = None
    metadata: Metadata | None = None
    time: Times = field(default_factory=Times)
    input: Raw = _NULL
    output: Raw = _NULL


class Part(Struct, gc=False):
    type: str | None = None
    tool: str | None = None
    call_id: str | None = field(default=None, name="callID")
    state: State | None = None
    tokens: dict[str, Any] | None = None
    cost: Any = None
    text: Raw = _NULL


class Message(Struct, gc=False):
    role: str | None = None
    agent: str | None = None
    mode: str | None = None
    model: str | None = field(default=None, name="modelID")
    provider: str | None = field(default=None, name="providerID")
    tokens: dict[str, Any] | None = None
    cost: Any = None
    finish: str | None = None
    error: Any = None
    path: Any = None
    time: Times = field(default_factory=Times)


class Session(Struct, gc=False):
    parent_id: str | None = None
    title: str | None = None
    agent: str | None = None
    directory: str | None = None
    time_created: float | None = None
    tokens_input: float = 0
    tokens_output: float = 0
    tokens_reasoning: float = 0
    tokens_cache_read: float = 0
    tokens_cache_write: float = 0


class _Row(Struct, gc=False):
    id: str
    within: str | None = field(default=None, name="in")
    session: Session | None = None
    message: Message | None = None
    part: Part | None = None


class Turn(Struct, gc=False):
    """A message with its parts."""

    id: str
    place: Place
    message: Message
    parts: list[tuple[str, Place, Part]]


class Thread(Struct, gc=False):
    """A session with its messages."""

    place: Place
    session: Session
    turns: list[Turn]

    def is_copy(self, turn: Turn) -> bool:
        """A fork begins with copies of another session's messages, which keep their times."""
        created = turn.message.time.created
        return created is not None and created < (self.session.time_created or 0)


_decode = LineDecoder(_Row, "a row of OpenCode's")


def threads_in(source: Source, out: Sink) -> dict[str, Thread]:
    threads: dict[str, Thread] = {}
    turn: Turn | None = None
    for number, text, row in records_of(source, _decode, out):
        place = Place(source.source_id, number, text=text if out.wants("hashes") else None)
        if row.session:
            threads[row.id] = Thread(at(place, row.session.time_created), row.session, [])
        elif row.message and row.within:
            turn = Turn(row.id, at(place, row.message.time.created), row.message, [])
            threads.setdefault(row.within, Thread(turn.place, Session(), [])).turns.append(turn)
        elif row.part and turn and turn.id == row.within:
            turn.parts.append((row.id, at(place, turn.message.time.created), row.part))
    return threads


def at(place: Place, ms: float | None) -> Place:
    """Give a row's place at one of its times, if that is a time."""
    time_ns = round(ms * 1000) * 1000 if ms and 0 < ms < _LAST_MS else place.time_ns
    return Place(place.source_id, place.line, time_ns, place.text)
