"""Turns a line of JSON into a value or a typed record, or says what is wrong with it."""

import json
from datetime import UTC, datetime
from math import isfinite
from typing import Any, Generic, TypeVar

import msgspec

Record = TypeVar("Record")

NO_TIME = "the timestamp is missing or not ISO 8601; the record is kept with no time"
_LAST_NS = 2**63 - 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_from_iso = datetime.fromisoformat


class BadLine(Exception):
    """A line that holds no record that we can use. Its arguments are a code and a cause."""


def parse_line(line: bytes, **hooks: Any) -> Any:
    """Decode one line of JSON, or say what is wrong with it. `hooks` are those of `json.loads`."""
    try:
        return json.loads(line.decode("utf-8-sig"), **hooks)
    except UnicodeDecodeError:
        raise BadLine("bad_text", "not UTF-8 text, or torn inside a character") from None
    except (ValueError, RecursionError):
        torn = line.lstrip().startswith(b"{") and not line.rstrip().endswith(b"}")
        raise BadLine("bad_json", "a torn line" if torn else "not valid JSON") from None


class LineDecoder(Generic[Record]):
    """Decodes a line as `kind`, or raises `BadLine` and names `what`."""

    def __init__(self, kind: type[Record], what: str) -> None:
        self._decode, self._what = msgspec.json.Decoder(kind).decode, what

    def __call__(self, line: bytes) -> Record:
        try:
            return self._decode(line)
        except (ValueError, RecursionError):
            # The standard parser takes half a surrogate pair, which cut text often ends in.
            value = parse_line(line, parse_constant=str, parse_float=_finite)
        try:
            return self._decode(encode(value))
        except (ValueError, RecursionError) as error:
            raise BadLine("not_a_record", f"not {self._what}: {error}") from None

    def all(self, lines: list[bytes]) -> list[Record] | None:
        """Decode many lines at once, or give None if one of them needs more care."""
        try:
            return list(map(self._decode, lines))
        except (ValueError, RecursionError):
            return None


def _finite(text: str) -> float | str:
    """Keep any other number as text. Written again it would be null, and pass for no count."""
    return number if isfinite(number := float(text)) else text


def value_of(raw: msgspec.Raw | bytes) -> Any:
    """Decode what was left undecoded. What cannot be is None."""
    try:
        return msgspec.json.decode(raw)
    except (ValueError, RecursionError):
        pass
    try:
        return json.loads(bytes(raw))  # It takes half a surrogate pair.
    except (ValueError, RecursionError):
        return None


def value_at(value: Any, *keys: str) -> Any:
    """Follow keys through objects of a shape that is not certain. What is not there is None."""
    for key in keys:
        value = value.get(key) if type(value) is dict else None
    return value


def text_at(value: Any, *keys: str) -> str | None:
    """Give the text at these keys, unless it is empty or something else."""
    for key in keys:
        value = value.get(key) if type(value) is dict else None
    return value if value and type(value) is str else None


def encode(value: Any) -> bytes:
    """Write JSON. Half a surrogate pair, left where text was cut, becomes a question mark."""
    try:
        return _encode(value)
    except (UnicodeEncodeError, OverflowError):
        return json.dumps(value, ensure_ascii=False, default=float).encode(errors="replace")


def time_ns(timestamp: Any) -> int | None:
    """Read an ISO 8601 time, to the microsecond. One with no zone is in UTC."""
    try:
        time = _from_iso(timestamp)
    except (TypeError, ValueError):
        return None
    since = (time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH
    # Dividing one timedelta by another takes twice as long.
    ns = (since.days * 86_400 + since.seconds) * 10**9 + since.microseconds * 1000
    return ns if 0 <= ns <= _LAST_NS else None


_encode = msgspec.json.Encoder(decimal_format="number").encode
