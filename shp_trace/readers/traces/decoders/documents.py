"""Cuts a file of JSON into documents, and gives each to the decoder of its kind."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any

import msgspec

from shp_trace.core.errors import InputError
from shp_trace.readers.decoding import BadLine, parse_line
from shp_trace.readers.lines import chunks, is_compressed, lines_in, text_blocks
from shp_trace.readers.protocol import Document, Source
from shp_trace.readers.traces.decoders import console, jaeger, otlp_json
from shp_trace.readers.traces.span import Decoded, Numbered, Span, Unusable, hex_id

MAX_DOCUMENT_BYTES = 2**30

_SPAN_ID = re.compile(r'"span_?[iI][dD]"\s*:\s*"(?:0x(?=[0-9a-f]{16}"))?([^"]*)"')
_NOT_SPACE = re.compile(r"\S")


def one_a_line(source: Source) -> Iterator[Document]:
    # Where a block lies in the file as it is, a worker reads it sooner than it could be sent. But
    # a file's hash has to be of the very bytes that were decoded.
    is_there = source.digest is None and not is_compressed(source.path)
    inode, start, end = os.stat(source.path).st_ino, 0, 0

    def seen(chunk: bytes) -> None:
        nonlocal end
        if (last := chunk.rfind(b"\n")) >= 0:
            end = source.size + last
        source.seen(chunk)

    for first, text in text_blocks(source.path, source.file, seen, MAX_DOCUMENT_BYTES):
        if is_there and len(text) == end - start:
            yield Document(first, b"", partial(_in_stretch, source, inode, start, len(text)))
        else:
            yield Document(first, text, _in_lines)
        start = end + 1


def last_line(document: Document) -> int:
    is_block = document.decode is _in_lines
    return document.line + (document.content.rstrip().count(b"\n") if is_block else 0)


def _in_stretch(
    source: Source, inode: int, start: int, size: int, first: int, _: bytes
) -> Numbered:
    text = b""
    with suppress(FileNotFoundError), open(source.path, "rb") as file:
        if os.fstat(file.fileno()).st_ino == inode:
            file.seek(start)
            text = file.read(size)
    if len(text) < size:
        raise InputError(f"{source.file} was replaced while it was being read. Try again.")
    return _in_lines(first, text)


def _in_lines(first: int, text: bytes) -> Numbered:
    for number, line in enumerate(lines_in(text), first):
        if line and not line.isspace():
            yield from zip(repeat(number), in_text(line))


def in_text(text: bytes) -> Iterator[Decoded]:
    if (spans := otlp_json.in_request(text)) is not None:
        return spans
    try:
        return _in_value(msgspec.json.decode(text))
    except (ValueError, RecursionError):
        try:
            # The standard parser takes half a surrogate pair, which cut text often ends in.
            return _in_value(parse_line(text))
        except BadLine as fault:
            return iter([Unusable(fault.args[0], fault.args[1], text)])


def indented(source: Source) -> Iterator[Document]:
    yield Document(1, b"".join(_bounded(source)), _in_file)


def _in_file(_: int, content: bytes) -> Numbered:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        yield line, Unusable("bad_text", "the file is not UTF-8 text", content)
        return
    lines, offset = _lines_of_spans(text), 0
    while start := _NOT_SPACE.search(text, offset):
        try:
            document, offset = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            cause = "not valid JSON, so this whole document is lost"
            yield getattr(error, "lineno", 1), Unusable("bad_json", cause, content)
            return
        for span in _in_value(document):
            yield lines.get(span.id, 1) if isinstance(span, Span) else 1, span


def too_large(source: Source) -> InputError:
    return InputError(
        f"{source.file}: one OTLP document may hold {MAX_DOCUMENT_BYTES // 2**30} GiB. "
        "Write it as many requests, one on each line."
    )


def _in_value(document: Any) -> Iterator[Decoded]:
    waiting = [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += reversed(value)
        elif not isinstance(value, dict):
            continue
        elif "context" in value:
            yield console.span_of(value)
        elif isinstance(value.get("data"), list):
            waiting.append(value["data"])
        elif jaeger.is_trace(value):
            yield from jaeger.spans_of(value)
        else:
            yield from otlp_json.in_any_wrapping(value)


def _lines_of_spans(text: str) -> dict[str | None, int]:
    lines: dict[str | None, int] = {}
    line, offset = 1, 0
    for match in _SPAN_ID.finditer(text):
        line, offset = line + text.count("\n", offset, match.start()), match.start()
        lines.setdefault(hex_id(match[1], 16), line)
    return lines


def _bounded(source: Source) -> Iterator[bytes]:
    for chunk in chunks(source.path, source.file):
        source.seen(chunk)
        if source.size > MAX_DOCUMENT_BYTES:
            raise too_large(source)
        yield chunk
