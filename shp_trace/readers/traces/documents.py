"""Finds the spans in a file of OTLP, however it is wrapped."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from shp_trace.core.errors import InputError
from shp_trace.readers.decoding import BadLine, parse_line
from shp_trace.readers.lines import BOM, chunks, numbered_lines, open_bytes
from shp_trace.readers.protocol import Place, Sink, Source

MAX_DOCUMENT_BYTES = 2**30

Json = dict[str, Any]
_WRAPPERS = (
    "resourceSpans resource_spans batches scopeSpans scope_spans instrumentationLibrarySpans "
    "instrumentation_library_spans trace result"
).split()
_SPAN_ID = re.compile(r'"span_?[iI]d"\s*:\s*"([^"]*)"')
_SPACE = re.compile(r"\s*")
_HEX = re.compile(r"[0-9a-fA-F]+")
# A request's first field is resource_spans, whose own first is the resource or its spans.
_PROTOBUF = re.compile(rb"(?:[\x00-\x1f]...)??\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]", re.DOTALL)
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1a]")


def is_protobuf(head: bytes) -> bool:
    """Say whether a file begins as an OTLP request does, bare or after its length."""
    return bool(_PROTOBUF.match(head) and _NOT_TEXT.search(head) and b"\x12" in head)


def _skip(out: Sink, source: Source, line: int, text: bytes, fault: BadLine) -> None:
    out.problem(Place(source.source_id, line, text=text), *fault.args, skipped=True)


def spans_in(source: Source, out: Sink) -> Iterator[tuple[int, Json, Json]]:
    """Give each span as OTLP/JSON, after its line and its resource's attributes."""
    with open_bytes(source.path) as file:
        head = file.read(8192)
    if is_protobuf(head):
        documents = _protobuf(source, out)
    elif _is_one_a_line(head):
        documents = _lines(source, out)
    else:
        documents = _indented(source, out)
    for line, document, lines in documents:
        for resource, span in _unwrap(document, {}):
            yield lines.get(str(field(span, "spanId", "span_id")), line), resource, span


def field(message: Json, name: str, other_name: str) -> Any:
    return message.get(name, message.get(other_name))


def hex_id(given: Any, digits: int) -> str | None:
    """Read an id in hex, with or without its leading zeros, or in base64."""
    if not isinstance(given, str):
        return None
    if len(given) > digits or not _HEX.fullmatch(given):
        try:
            given = base64.b64decode(
                given + "==", b"-_" if "-" in given or "_" in given else None
            ).hex()
        except ValueError:
            return None
    return given.lower().zfill(digits) if given.strip("0") and len(given) <= digits else None


def attributes_of(message: Any) -> Json:
    listed = message.get("attributes") if isinstance(message, dict) else None
    if isinstance(listed, dict):
        listed = [listed]  # ShellPilot writes a list of one as that one.
    return {pair["key"]: _value(pair.get("value")) for pair in listed or () if "key" in pair}


def _value(wrapped: Any) -> Any:
    if not isinstance(wrapped, dict):
        return wrapped
    for kind, value in wrapped.items():
        if kind in ("intValue", "int_value") and isinstance(value, str):
            with suppress(ValueError):
                return int(value)
        if kind in ("arrayValue", "array_value"):
            return [_value(item) for item in value.get("values") or ()]
        return value
    return None


def _unwrap(value: Any, resource: Json) -> Iterator[tuple[Json, Json]]:
    if isinstance(value, list):
        for item in value:
            yield from _unwrap(item, resource)
    elif isinstance(value, dict):
        if "resource" in value:
            with suppress(TypeError, AttributeError):
                resource = attributes_of(value["resource"])
        if isinstance(value.get("spans"), list):
            yield from ((resource, span) for span in value["spans"] if isinstance(span, dict))
        for name in _WRAPPERS:
            yield from _unwrap(value.get(name), resource)


def _is_one_a_line(head: bytes) -> bool:
    first, *others = head.removeprefix(BOM).strip().splitlines()
    return not others or first.rstrip().endswith((b"}", b"]")) or others[0].startswith(b'{"r')


def _lines(source: Source, out: Sink) -> Iterator[tuple[int, Any, dict[str, int]]]:
    for number, line in numbered_lines(source.path, source.file, source.seen, MAX_DOCUMENT_BYTES):
        try:
            yield number, _parse(line), {}
        except BadLine as fault:
            _skip(out, source, number, line, fault)


def _parse(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except (ValueError, RecursionError):
        return parse_line(line)


def _indented(source: Source, out: Sink) -> Iterator[tuple[int, Any, dict[str, int]]]:
    content = b"".join(_bounded(source))
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        _skip(out, source, line, content, BadLine("bad_text", "the file is not UTF-8 text"))
        return
    lines: dict[str, int] = {}
    line, offset = 1, 0
    for match in _SPAN_ID.finditer(text):
        line, offset = line + text.count("\n", offset, match.start()), match.start()
        lines.setdefault(match[1], line)
    offset = 0
    while (offset := _SPACE.match(text, offset).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, offset = json.JSONDecoder().raw_decode(text, offset)
        except (ValueError, RecursionError) as error:
            fault = BadLine("bad_json", "not valid JSON, so this whole document is lost")
            _skip(out, source, getattr(error, "lineno", 1), content, fault)
            return
        yield 1, document, lines


def _bounded(source: Source) -> Iterator[bytes]:
    for chunk in chunks(source.path, source.file):
        source.seen(chunk)
        if source.size > MAX_DOCUMENT_BYTES:
            raise _too_large(source)
        yield chunk


def _too_large(source: Source) -> InputError:
    return InputError(
        f"{source.file}: one OTLP document may hold {MAX_DOCUMENT_BYTES // 2**30} GiB. "
        "Write it as many requests, one on each line."
    )


def _protobuf(source: Source, out: Sink) -> Iterator[tuple[int, Any, dict[str, int]]]:
    """A request's number stands in for its line."""
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    for number, message in enumerate(_messages(source), 1):
        try:
            yield number, MessageToDict(TracesData.FromString(message)), {}
        except DecodeError:
            _skip(out, source, number, message, BadLine("bad_protobuf", "a torn OTLP request"))


def _messages(source: Source) -> Iterator[bytes]:
    """Give one bare request, or each of those that follow their length as the Collector's do."""
    held = bytearray()
    framed = None
    for chunk in chunks(source.path, source.file):
        source.seen(chunk)
        held += chunk
        framed = held[0] != 0x0A if framed is None else framed
        while framed and len(held) >= (end := 4 + int.from_bytes(held[:4], "big")):
            yield bytes(held[4:end])
            del held[:end]
        if len(held) > MAX_DOCUMENT_BYTES:
            raise _too_large(source)
    if held:
        # No request ends in a lone tag, so a torn one is never taken for whole.
        yield bytes(held) + (b"\x0a" if framed else b"")
