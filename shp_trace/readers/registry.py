"""Every reader, in the order in which they are asked to claim a file."""

from functools import cache

from shp_trace.readers.claude_code.reader import ClaudeCodeReader
from shp_trace.readers.claude_print.reader import ClaudePrintReader
from shp_trace.readers.codex.reader import CodexReader
from shp_trace.readers.gemini.reader import GeminiReader
from shp_trace.readers.opencode.reader import OpenCodeReader
from shp_trace.readers.protocol import Assembler, Format, Reader
from shp_trace.readers.stream.reader import StreamReader
from shp_trace.readers.traces.marks import TraceFormat

_IN_ORDER: list[Reader] = [
    StreamReader(),
    # An older chat of Gemini's has all the marks of a transcript.
    GeminiReader(),
    ClaudeCodeReader(),
    CodexReader(),
    OpenCodeReader(),
    ClaudePrintReader(),
]
WHOLE = {reader.format: reader for reader in _IN_ORDER}
"""Those that read a conversation or a file as a whole."""
# It is last, since a tool's result in a log may be a trace.
READERS: dict[str, Format] = {**WHOLE, TraceFormat.format: TraceFormat()}


@cache
def assembler() -> Assembler:
    """Give the reader of the one scattered format, which is slow to import."""
    from shp_trace.readers.traces.reader import TraceReader

    return TraceReader()
