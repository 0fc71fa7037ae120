"""One span, whichever format it came in."""

import base64
import re
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from shp_trace.readers.decoding import BadLine

Json = dict[str, Any]
Events = list[tuple[str, int, Json]]
"""Each has a name, a time and attributes."""

_HEX = re.compile(r"[0-9a-fA-F]+")
# A mask checks the shape of ids in half of the time that a pattern takes.
_MASK = bytes.maketrans(b"123456789abcdef", b"0" * 15)
_NO_TRACE, _NO_SPAN = "0" * 32, "0" * 16
_PLAIN = {f"{_NO_TRACE}-{_NO_SPAN}-{parent}".encode() for parent in (_NO_SPAN, "")}
_LAST_NS = 2**63 - 1
_REMOTE_FLAG = 0x200
_SERVING = frozenset(
    {"2", "5", "server", "consumer"}
    | {prefix + kind for prefix in ("SPAN_KIND_", "SpanKind.") for kind in ("SERVER", "CONSUMER")}
)
"""The kinds of span that answer another process, as each format writes them."""


class Span(Struct, gc=False):
    trace: str
    id: str
    parent: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Json
    error: str | None = None
    """The status message of a span that failed, which may be empty."""
    scope: str = ""
    service: str | None = None
    events: Callable[[], Events] = list
    """Few spans' events are needed, so they are decoded on request."""
    text: Callable[[], bytes] = bytes
    """What a hash of the span is taken from."""
    remote: bool = False
    """Its parent is in another process, whose spans may go elsewhere."""


class Unusable(Struct, gc=False):
    """What stood where a span should. With no `cause`, it is a record of no concern to us."""

    code: str = ""
    cause: str = ""
    text: bytes = b""


Decoded = Span | Unusable
Numbered = Iterable[tuple[int, Decoded]]
"""Each span after its line. In a binary file, a request's number stands for that."""


# What decoding raises where a part has the wrong type.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


def has_remote_parent(kind: object, flags: object = 0) -> bool:
    return (type(flags) is int and flags & _REMOTE_FLAG > 0) or str(kind) in _SERVING


def ids_of(trace: Any, span: Any, parent: Any) -> tuple[str, str, str | None]:
    if (
        type(trace) is type(span) is type(parent) is str
        and f"{trace}-{span}-{parent}".encode("ascii", "replace").translate(_MASK) in _PLAIN
        and trace != _NO_TRACE
        and span != _NO_SPAN != parent
    ):
        return trace, span, parent or None
    trace, span = hex_id(trace, 32), hex_id(span, 16)
    if not trace or not span:
        raise BadLine("bad_span", "a span with no valid trace id or span id")
    return trace, span, hex_id(parent, 16)


def hex_id(given: Any, digits: int) -> str | None:
    """Read an id in hex, with or without its leading zeros, or in base64."""
    if not given or not isinstance(given, str):
        return None
    if len(given) > digits or not _HEX.fullmatch(given):
        try:
            given = base64.b64decode(
                given + "==", b"-_" if "-" in given or "_" in given else None
            ).hex()
        except ValueError:
            return None
    return given.lower().zfill(digits) if given.strip("0") and len(given) <= digits else None


def ns(given: Any) -> int:
    """Read a time in nanoseconds. 0 stands for none, and for one that cannot be."""
    time = int(given or 0)
    return time if 0 <= time <= _LAST_NS else 0
