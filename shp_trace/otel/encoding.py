"""Spans as OTLP bytes, in JSON and in protobuf.

Each span is encoded alone, so that requests can be bounded in bytes and split without encoding
anything twice. A span is a head, which holds its ids and times, and a body, whose parts can be
encoded one by one and used again. No message object is built.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import getitem
from struct import Struct
from typing import Any

from msgspec.json import encode as to_json

from shp_trace.otel.span import Attributes, Event, Ids, Span

Encode = Callable[[Any], bytes]

_INT64 = range(-(2**63), 2**63)
_STATUS_ERROR = 2


class _Column(dict[Any, bytes]):
    """The encoded values of one attribute, all of one type: Python holds 1, 1.0 and True equal."""

    def __init__(self, encode: Encode) -> None:
        self._encode = encode

    def __missing__(self, value: Any) -> bytes:
        encoded = self._encode(value)
        if len(encoded) < 1024:
            if len(self) >= 1024:
                self.clear()
            self[value] = encoded
        return encoded


class Encoding(ABC):
    """Writes export requests for one resource and one instrumentation scope."""

    separator: bytes
    """What stands between two attributes, or two spans."""

    def __init__(self) -> None:
        self._column = lru_cache(256)(lambda key, kind: _Column(self.attribute(key)))
        self._layouts: dict[tuple[Any, ...], list[_Column]] = {}

    def body(self, span: Span) -> bytes:
        """Encode all of a span but its ids and times."""
        before, after = self.around_attributes(span)
        return before + self._attributes(span.attributes) + after

    def _attributes(self, attributes: Attributes) -> bytes:
        values = attributes.values()
        layout = (*attributes, *map(type, values))
        if (columns := self._layouts.get(layout)) is None:
            if len(self._layouts) >= 256:
                self._layouts.clear()
            columns = self._layouts[layout] = list(map(self._column, attributes, map(type, values)))
        try:
            return self.separator.join(map(getitem, columns, values))
        except TypeError:  # A record held a list or a map, which cannot be a key.
            return self.separator.join(self.attribute(k)(value) for k, value in attributes.items())

    @abstractmethod
    def attribute(self, key: str, before: bytes = b"") -> Encode:
        """Give the function that encodes a value as this attribute of a span, after `before`."""

    @abstractmethod
    def around_attributes(self, span: Span) -> tuple[bytes, bytes]:
        """Give what a span's body has before its attributes, and after."""

    @abstractmethod
    def head(self, ids: Ids, start_ns: int, end_ns: int, size: int) -> bytes:
        """Give what goes before a body of this size."""

    @abstractmethod
    def around_spans(self, size: int) -> tuple[bytes, bytes]:
        """Give what a request has before spans of this size in all, and after."""

    @abstractmethod
    def around_request(self, size: int) -> tuple[bytes, bytes]:
        """Give what marks a request's bounds in a file, as the Collector's file exporter does."""

    def request(self, spans: Sequence[bytes]) -> bytes:
        """Join encoded spans into one ExportTraceServiceRequest."""
        joined = self.separator.join(spans)
        return joined.join(self.around_spans(len(joined)))

    @property
    def overhead(self) -> int:
        """The most bytes that a request adds to its spans, each counted with one byte more."""
        return len(self.request([])) + 16


class Json(Encoding):
    """OTLP/JSON: hex ids, numbers for enums, and text for 64-bit integers."""

    separator = b","

    def __init__(self, resource: Attributes, scope: str, version: str) -> None:
        super().__init__()
        self._opening = (
            b'{"resourceSpans":[{"resource":{"attributes":[%b]},"scopeSpans":[{"scope":%b,"spans":['
            % (self._attributes(resource), to_json({"name": scope, "version": version}))
        )

    def attribute(self, key: str, before: bytes = b"") -> Encode:
        head = b'%b{"key":%b,"value":' % (before, to_json(key))
        return lambda value: b"%b%b}" % (head, to_json(_json_value(value)))

    def around_attributes(self, span: Span) -> tuple[bytes, bytes]:
        before = b'"name":%b,"kind":%d,"attributes":[' % (to_json(span.name), span.kind)
        return before, b'],"status":{"code":%d,"message":%b},"events":[%b]}' % (
            0 if span.error is None else _STATUS_ERROR,
            to_json(span.error or ""),
            b",".join(map(self._event, span.events)),
        )

    def head(self, ids: Ids, start_ns: int, end_ns: int, size: int) -> bytes:
        return (
            f'{{"traceId":"{ids.trace}","spanId":"{ids.span}","parentSpanId":"{ids.parent}",'
            f'"startTimeUnixNano":"{start_ns}","endTimeUnixNano":"{end_ns}",'
        ).encode()

    def _event(self, event: Event) -> bytes:
        return b'{"name":%b,"timeUnixNano":"%d","attributes":[%b]}' % (
            to_json(event.name),
            event.time_ns,
            self._attributes(event.attributes),
        )

    def around_spans(self, size: int) -> tuple[bytes, bytes]:
        return self._opening, b"]}]}]}"

    def around_request(self, size: int) -> tuple[bytes, bytes]:
        return b"", b"\n"


def _json_value(value: Any) -> dict[str, Any]:
    kind = type(value)
    if kind is str:
        return {"stringValue": value}
    if kind is int and value in _INT64:
        return {"intValue": str(value)}
    if kind is float:
        return {"doubleValue": value}
    if kind is bool:
        return {"boolValue": value}
    if kind is tuple:
        return {"arrayValue": {"values": list(map(_json_value, value))}}
    return {"stringValue": to_json(value).decode()}


# A tag is a field's number in opentelemetry-proto, times 8, plus its wire type.
_TIMES = Struct("<BQBQ").pack
_FIXED_64 = Struct("<BQ").pack
_DOUBLE = Struct("<Bd").pack
_UNSET_STATUS = bytes((15 << 3 | 2, 0))


class Protobuf(Encoding):
    """OTLP in protobuf's wire format."""

    separator = b""

    def __init__(self, resource: Attributes, scope: str, version: str) -> None:
        super().__init__()
        self._resource = _field(1, b"".join(_field(1, _key_value(*a)) for a in resource.items()))
        self._scope = _field(1, _field(1, scope.encode()) + _field(2, version.encode()))

    def attribute(self, key: str, before: bytes = b"") -> Encode:
        @lru_cache(64)
        def opening(size: int) -> bytes:
            head = _field(1, key.encode()) + _opening(2, size)
            return before + _opening(9, len(head) + size) + head

        return lambda value: opening(len(encoded := _any_value(value))) + encoded

    def around_attributes(self, span: Span) -> tuple[bytes, bytes]:
        status = _UNSET_STATUS if span.error is None else _field(15, _error_status(span.error))
        before = _field(5, span.name.encode()) + bytes((6 << 3, span.kind))
        return before, b"".join(map(_event, span.events)) + status

    def head(self, ids: Ids, start_ns: int, end_ns: int, size: int) -> bytes:
        parent = ids.parent and f"2208{ids.parent}"
        head = bytes.fromhex(f"0a10{ids.trace}1208{ids.span}{parent}")
        head += _TIMES(7 << 3 | 1, start_ns, 8 << 3 | 1, end_ns)
        return _opening(2, len(head) + size) + head

    def around_spans(self, size: int) -> tuple[bytes, bytes]:
        before = self._resource + _opening(2, len(self._scope) + size) + self._scope
        return _opening(1, len(before) + size) + before, b""

    def around_request(self, size: int) -> tuple[bytes, bytes]:
        return size.to_bytes(4, "big"), b""


@lru_cache(2**14)
def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    digits.append(number)
    return bytes(digits)


@lru_cache(2**12)
def _opening(number: int, size: int) -> bytes:
    """Give the tag and length of a field that holds text, bytes or a message."""
    return b"%c%b" % (number << 3 | 2, _varint(size))


def _field(number: int, content: bytes) -> bytes:
    return _opening(number, len(content)) + content


def _key_value(key: str, value: Any) -> bytes:
    return _field(1, key.encode()) + _field(2, _any_value(value))


def _any_value(value: Any) -> bytes:
    kind = type(value)
    if kind is str:
        return _field(1, value.encode())
    if kind is int and value in _INT64:
        return b"%c%b" % (3 << 3, _varint(value % 2**64))
    if kind is float:
        return _DOUBLE(4 << 3 | 1, value)
    if kind is bool:
        return b"%c%c" % (2 << 3, value)
    if kind is tuple:
        return _field(5, b"".join(_field(1, _any_value(item)) for item in value))
    return _field(1, to_json(value))


def _event(event: Event) -> bytes:
    attributes = b"".join(_field(3, _key_value(*item)) for item in event.attributes.items())
    name = _field(2, event.name.encode())
    return _field(11, _FIXED_64(1 << 3 | 1, event.time_ns) + name + attributes)


def _error_status(message: str) -> bytes:
    return _field(2, message.encode()) + bytes((3 << 3, _STATUS_ERROR))
