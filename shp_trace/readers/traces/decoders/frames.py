"""Cuts a binary file into requests: one alone, or each after its length as the Collector writes."""

from collections.abc import Iterator
from itertools import repeat

from shp_trace.readers.lines import ZSTD, chunks, open_zstd
from shp_trace.readers.protocol import Document, Source
from shp_trace.readers.traces.decoders.documents import MAX_DOCUMENT_BYTES, in_text, too_large
from shp_trace.readers.traces.span import Numbered, Unusable

_CHUNK_BYTES = 2**20


def documents_in(source: Source) -> Iterator[Document]:
    for number, (message, is_whole) in enumerate(_messages(source), 1):
        content = _unpacked(message, source) if is_whole else None
        if content is None:
            yield Document(number, message, _in_torn_request)
        else:
            yield Document(number, content, _in_request)


def _in_torn_request(number: int, message: bytes) -> Numbered:
    yield number, Unusable("bad_protobuf", "a torn OTLP request", message)


def _in_request(number: int, content: bytes) -> Numbered:
    if content.startswith(b"{"):
        return zip(repeat(number), in_text(content))
    from shp_trace.readers.traces.decoders import otlp_protobuf  # Slow to import.

    return zip(repeat(number), otlp_protobuf.in_request(content))


def _unpacked(message: bytes, source: Source) -> bytes | None:
    if not message.startswith(ZSTD):
        return message
    content = bytearray()
    try:
        with open_zstd(message) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                content += chunk
                if len(content) > MAX_DOCUMENT_BYTES:
                    raise too_large(source)
    except OSError:
        return None
    return bytes(content)


def _messages(source: Source) -> Iterator[tuple[bytes, bool]]:
    """Give each request, and whether it has the length that it should."""
    held = bytearray()
    framed = None
    for chunk in chunks(source.path, source.file):
        source.seen(chunk)
        held += chunk
        framed = held[0] != 0x0A if framed is None else framed
        while framed and len(held) >= (end := 4 + int.from_bytes(held[:4], "big")):
            yield bytes(held[4:end]), True
            del held[:end]
        if len(held) > MAX_DOCUMENT_BYTES:
            raise too_large(source)
    if held:
        yield bytes(held), not framed
