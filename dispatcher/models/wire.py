"""What it takes to meter another program's calls in a wire format, streamed or not."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from dispatcher.budget.calls import Bound, Receipt
from dispatcher.models.api import AskedCall, Json, Response


class Counter(NamedTuple):
    """A request to the provider's token counter, which is free."""

    path: str
    """Below the backend's address, as `Wire.path` is."""
    body: Json
    field: str
    uncounted_bytes: int = 0
    """The size of the request's fields that the counter does not take."""

    def tokens(self, reply: Json) -> int | None:
        """Give `Bound.counted_tokens`, or None if the reply holds no count."""
        count = reply.get(self.field)
        return count + self.uncounted_bytes if type(count) is int and count > 0 else None


class Answer(NamedTuple):
    """What a request says of an earlier tool call. Gemini may name only the tool."""

    call_id: str | None
    failed: bool = False
    tool: str | None = None


class Stream(Protocol):
    """Joins a stream's events into a reply with its bill and tool calls. It keeps no text."""

    def add(self, event: Json) -> None: ...

    def reply(self) -> Json:
        """Give the reply so far. A running count is left out, since it is not the bill."""


class Wire(Protocol):
    """The relay's half of a `ModelApi`, which documents the first four methods."""

    path: str

    def bound(self, body: Json) -> Bound: ...

    def capped(self, body: Json, output_tokens: int) -> Json: ...

    def usage(self, reply: Json | Iterable[Json]) -> Receipt: ...

    def refusal(self, message: str) -> Response: ...

    def counter(self, body: Json) -> Counter | None:
        """Say how to have this request's input counted, if it can be."""

    def stream(self) -> Stream:
        """Give what joins one streamed reply."""

    def offered(self, body: Json) -> Iterator[str]:
        """Name the tools that a request offers to the model."""

    def asked(self, reply: Json) -> Iterator[AskedCall]:
        """Give the calls that a reply asks the program to run. An id may be empty."""

    def answered(self, body: Json) -> Iterator[Answer]:
        """Give the results of tool calls that a request holds."""


def joined(stream: Stream, reply: Json | Iterable[Json]) -> Json:
    """Give a reply as it is, or what a stream's events make."""
    if isinstance(reply, dict):
        return reply
    for event in reply:
        stream.add(event)
    return stream.reply()


def counter_of(path: str, body: Json, taken: Collection[str]) -> Counter:
    """Count the fields that the counter takes, and take each byte of the rest as a token."""
    rest = {name: value for name, value in body.items() if name not in taken}
    counted = {name: value for name, value in body.items() if name in taken}
    return Counter(path, counted, "input_tokens", len(json.dumps(rest)))


def lowered(asked: Any, cap: int) -> int:
    """Give the cap to send: a lower one that the request has already stays."""
    return asked if type(asked) is int and 0 <= asked < cap else cap


def an_object(value: Any) -> Json:
    """Give a JSON object as it is, and anything else as an empty one."""
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    """Give the objects in a JSON list."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def word(value: Any) -> str:
    """Give a JSON string as it is, and anything else as an empty one."""
    return value if isinstance(value, str) else ""
