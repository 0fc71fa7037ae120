"""Python only cuts a stream into lines. DuckDB parses them, since it is the quicker at it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shp_trace.readers.lines import blocks_of
from shp_trace.readers.protocol import Claim, Sink, Source, SourceTraits

# A quote inside a JSON string has a backslash before it, so these match keys only.
_VERSION, _TYPE, _TIME, _DATA, _SESSION = (
    re.compile(rb'"%b"\s*:' % key)
    for key in (b"schemaVersion", b"type", b"timestamp", b"data", b"sessionId")
)
_OWN_TYPE = re.compile(rb'"type"\s*:\s*"(?:(?:tree|subagent|turn|model|tool)\.\w+|usage|final)"')


class StreamReader:
    format = "stream"
    traits = SourceTraits(rank=0, chained=True, appendable=True)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        return ()

    def claims(self, head: bytes, path: str) -> Claim | None:
        if b'"data"' not in head and b'"schemaVersion"' not in head:
            return None  # Each file is asked, and this is far quicker than a pattern.
        by_type = _OWN_TYPE.search(head) and _DATA.search(head) and not _SESSION.search(head)
        by_version = _VERSION.search(head) and _TYPE.search(head) and _TIME.search(head)
        return Claim() if by_type or by_version else None

    def read(self, group: Sequence[Source], out: Sink) -> None:
        for source in group:
            # Another program may log a line of any length, but no writer of streams does.
            for first, text in blocks_of(source, out, may_skip=False):
                out.lines(source, first, text)
