"""Knows a file of traces. Every command needs this, and few need the decoders and dialects."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from shp_trace.readers.lines import NOT_TEXT, ZSTD
from shp_trace.readers.protocol import Claim, SourceTraits

MARK = re.compile(
    rb'"(?:resource(?:Spans|_spans|Logs|_logs)|scopeSpans|instrumentationLibrarySpans)"\s*:'
    rb'|"batches"\s*:\s*\[\s*\{\s*"resource"'
    rb'|"(?:traceID|spanID)"\s*:\s*"[0-9a-fA-F]{1,32}"\s*,\s*"(?:spans|flags|operationName)"'
    rb'|"operationName"\s*:[^\n]{0,999}"spanID"\s*:|"refType"\s*:\s*"CHILD_OF"'
    rb'|(?P<console>"trace_id"\s*:\s*"0x[0-9a-f]{32}")'
)
HEAD_BYTES = 8192
# A request's first field is resource_spans, whose own first is the resource or its spans.
_PROTOBUF = re.compile(rb"(?:[\x00-\x1f]...)??\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]", re.DOTALL)


class TraceFormat:
    format = "otlp"
    traits = SourceTraits(rank=2, scattered=True)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        return ()

    def claims(self, head: bytes, path: str) -> Claim | None:
        holds_spans = is_binary(head) or MARK.search(head, 0, HEAD_BYTES)
        return Claim(by_line=False) if holds_spans else None


def is_binary(head: bytes) -> bool:
    if head[4:8] == ZSTD:
        return head[0] < 0x20
    return bool(_PROTOBUF.match(head) and NOT_TEXT.search(head) and b"\x12" in head)
