"""What a wire format must do, and the neutral forms that it translates to and from."""

import json
import secrets
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from dispatcher.base.errors import Stop
from dispatcher.budget.calls import Bound, Receipt

Json = dict[str, Any]

# How a step can end. Any other word is the provider's own, and fails the child.
FINISHED, CUT_SHORT, FILTERED = "stop", "length", "content_filter"
NATIVE = "native"
"""The key under which a message keeps `Step.native`."""


class Response(NamedTuple):
    """An HTTP reply of our own."""

    status: int
    body: Json


class Conversation(NamedTuple):
    """Chat messages, each with an `id` of ours that is not sent. `thinking` is 0 for off."""

    model: str
    messages: Sequence[Mapping[str, Any]]
    thinking: int | None = None


class AskedCall(NamedTuple):
    """A tool call as the model wrote it. Its arguments can be anything at all."""

    id: str
    name: str
    arguments: Any
    echo: Json


@dataclass(frozen=True)
class Step:
    """One reply of the model's. `echo` must go back with its message, as a call's with the call."""

    text: str
    calls: list[AskedCall]
    ending: str
    echo: Json = field(default_factory=dict)
    native: list[Json] | None = None
    """The reply in the format's own parts, to go back as they came, since some are signed."""


class ModelApi(Protocol):
    """One wire format at one backend. A relay needs the first four methods; the turn needs all."""

    path: str
    """Where requests go, below `address`."""
    address: str
    needs_key: bool
    least_thinking: int
    """The smallest budget of thinking that the format takes."""
    thinking_caveat: str | None
    """Why `thinking` is no longer sent as a budget, once a rejection has changed that."""

    def bound(self, body: Json) -> Bound:
        """Give the model, the most input and output, and what cannot be bounded."""

    def capped(self, body: Json, output_tokens: int) -> Json:
        """Give a copy that keeps to this output cap, and whose reply will state its usage."""

    def usage(self, reply: Json | Iterable[Json]) -> Receipt:
        """Read what a reply, or the events of a stream, say of the bill."""

    def refusal(self, message: str) -> Response:
        """Give the reply that makes a client stop and show the message."""

    def headers(self, key: str) -> dict[str, str]:
        """Give a request's headers. The key may be empty."""

    def encode(self, conversation: Conversation, tools: Sequence[Json]) -> Json:
        """Give a request's body. The tools are in the form of OpenAI's chat API."""

    def decode(self, reply: Json) -> Step:
        """Read a reply, or raise `Stop` if it is not one."""

    def adapt(self, rejection: str) -> bool:
        """Word later requests as a server's rejection asks, and say whether anything changed."""


def new_call_id() -> str:
    """Make an id for a tool call that came without one."""
    return f"call_{secrets.token_hex(8)}"


def unique_id(given: object, taken: Container[str]) -> str:
    """Give a call's own id, unless it has none or shares it with another of its step."""
    return given if isinstance(given, str) and given and given not in taken else new_call_id()


def effort_of(budget: int) -> str:
    """Give the effort that stands for a budget of thinking."""
    if not budget:
        return "none"
    return "low" if budget <= 1024 else "medium" if budget <= 8192 else "high"


def no_reply(error: object, expected: str) -> Stop:
    """Word the stop for a body that is not the model's reply."""
    what = "holds an error" if error else f"is not {expected}"
    said = json.dumps(error) if error else None
    return Stop("model_reply", f"The backend's reply {what}.", message=said)


def part(value: Any, *path: str | int) -> Any:
    """Follow a path through an SDK's objects, or through the same as plain JSON."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and value else None
        else:
            value = value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)
    return value


def plain(value: Any) -> Any:
    """Give the fields of an SDK's object, as `json.dumps` asks of its `default`."""
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_none=True)
    if isinstance(value, Mapping):
        return dict(value)
    return getattr(value, "__dict__", None) or repr(value)
