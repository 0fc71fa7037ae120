"""What goes into a mapping, and what comes out."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from msgspec import Struct

# The values of OTLP's SpanKind.
INTERNAL, CLIENT = 1, 3

Attributes = dict[str, Any]


class ValueNeeded(Exception):
    """A mapping looked at a `Blank`, so its result cannot serve for other spans."""


class Blank:
    """Stands in a record for any text but the empty one, or any number but zero.

    A mapping that only moves it to an attribute has mapped every span that differs in that value.
    `convert` is what is still to be done to the value.
    """

    def __init__(self, number: int, convert: Callable[[Any], Any] | None = None) -> None:
        self.number, self.convert = number, convert

    def _look(self, *_: object) -> NoReturn:
        raise ValueNeeded

    __eq__ = __hash__ = __repr__ = __float__ = _look


class Ids(Struct, frozen=True, gc=False):
    """A span's place in its trace, in lower-case hex. `parent` is empty at a root."""

    trace: str
    span: str
    parent: str


class Record(Struct, gc=False):
    """One record of a span."""

    type: str
    time_ns: int
    data: dict[str, Any]
    run_id: str | None = None
    turn_id: str | None = None
    tree_id: str | None = None
    parent_run_id: str | None = None
    recorded_span_id: str | None = None
    """Set if the record has been given a span of its own, in place of this shared one."""
    recorded_parent_id: str | None = None


class Facts(Struct, gc=False):
    """What a span's own records cannot say, because it depends on the records of others."""

    agent: str | None = None
    """The agent that made this call."""
    outcome: str | None = None
    code: str | None = None
    basis: str | None = None
    """How the charge that this span owns was arrived at; None if it owns none."""
    usd: float | None = None
    unknown_max_usd: float | None = None
    counts_tokens: bool = True
    """False where another span reports the same tokens."""
    unfinished: bool = False


class Event(Struct, gc=False):
    """Something that happened at one moment within a span."""

    name: str
    time_ns: int
    attributes: Attributes


class Span(Struct, gc=False):
    """A span, but for its ids. `error` is the status message of a span that failed."""

    name: str
    kind: int
    start_ns: int
    end_ns: int
    attributes: Attributes
    events: Sequence[Event] = ()
    error: str | None = None
