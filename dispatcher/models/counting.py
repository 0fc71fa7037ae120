"""Asks a provider how many tokens a request's input is. That costs nothing."""

from dispatcher.models.api import Json
from dispatcher.models.transport import FAULTS, Transport
from dispatcher.models.wire import Wire

COUNT_SEC = 10.0


def count_tokens(wire: Wire, body: Json, transport: Transport, query: str = "") -> int | None:
    """Give the count, or None if the format has no counter or the backend gives no answer."""
    if (counter := wire.counter(body)) is None:
        return None
    try:
        path = f"{counter.path}?{query}" if query else counter.path
        return counter.tokens(transport.post(path, counter.body, COUNT_SEC))
    except FAULTS:
        return None
