"""Finds the spans in a file, however it is wrapped."""

import re
from collections.abc import Iterator

from shp_trace.readers.lines import BOM, open_bytes
from shp_trace.readers.protocol import Document, Source
from shp_trace.readers.traces.decoders import console, documents, frames

_MARK = re.compile(
    rb'"(?:resource(?:Spans|_spans|Logs|_logs)|scopeSpans|instrumentationLibrarySpans)"\s*:'
    rb'|"batches"\s*:\s*\[\s*\{\s*"resource"'
    rb'|"(?:traceID|spanID)"\s*:\s*"[0-9a-fA-F]{1,32}"\s*,\s*"(?:spans|flags|operationName)"'
    rb'|"operationName"\s*:[^\n]{0,999}"spanID"\s*:|"refType"\s*:\s*"CHILD_OF"'
    rb'|(?P<console>"trace_id"\s*:\s*"0x[0-9a-f]{32}")'
)
_HEAD_BYTES = 8192
_PRINTED_BYTES = 2**18  # A program may print this much before its first span.


def holds_spans(head: bytes) -> bool:
    return frames.is_binary(head) or bool(_MARK.search(head, 0, _HEAD_BYTES))


def documents_in(source: Source) -> Iterator[Document]:
    with open_bytes(source.path) as file:
        head = file.read(_HEAD_BYTES)
        mark = _MARK.search(head)
        if frames.is_binary(head):
            return frames.documents_in(source)
        mark = mark or _MARK.search(head + file.read(_PRINTED_BYTES))
    first, *others = head.removeprefix(BOM).strip().splitlines() or [b""]
    is_array = first.rstrip() == b"[" or first.startswith(b"[{")
    if mark and mark["console"] and not is_array:
        return console.documents_in(source)
    if not others or first.rstrip().endswith((b"}", b"]")) or others[0].startswith(b'{"r'):
        return documents.one_a_line(source)
    return documents.indented(source)
