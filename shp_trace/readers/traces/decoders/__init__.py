"""Finds the spans in a file, however it is wrapped."""

from collections.abc import Iterator

from shp_trace.readers.lines import BOM, open_bytes
from shp_trace.readers.protocol import Document, Source
from shp_trace.readers.traces.decoders import console, documents, frames
from shp_trace.readers.traces.marks import HEAD_BYTES, MARK, is_binary

_PRINTED_BYTES = 2**18  # A program may print this much before its first span.


def documents_in(source: Source) -> Iterator[Document]:
    with open_bytes(source.path) as file:
        head = file.read(HEAD_BYTES)
        mark = MARK.search(head)
        if is_binary(head):
            return frames.documents_in(source)
        mark = mark or MARK.search(head + file.read(_PRINTED_BYTES))
    first, *others = head.removeprefix(BOM).strip().splitlines() or [b""]
    is_array = first.rstrip() == b"[" or first.startswith(b"[{")
    if mark and mark["console"] and not is_array:
        return console.documents_in(source)
    if not others or first.rstrip().endswith((b"}", b"]")) or others[0].startswith(b'{"r'):
        return documents.one_a_line(source)
    return documents.indented(source)
