"""Reads a file of printed runs, each of which is a conversation or a part of one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shp_trace.readers.claude_print.lines import decode_line
from shp_trace.readers.claude_print.run import Run
from shp_trace.readers.decoding import time_ns
from shp_trace.readers.lines import records_of
from shp_trace.readers.protocol import Claim, Place, Sink, Source, SourceTraits

_READ = ("system", "assistant", "user", "result")
_QUIET = frozenset(
    """stream_event rate_limit_event tool_progress tool_use_summary auth_status control_request
    control_response prompt_suggestion keep_alive""".split()
)
_SESSION = re.compile(rb'"session_id"\s*:')
_OWN = re.compile(rb'"(?:parent_tool_use_id|total_cost_usd)"\s*:|"subtype"\s*:\s*"init"')


class ClaudePrintReader:
    format = "claude-print"
    traits = SourceTraits(rank=3, stands_in=True)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        return ()

    def claims(self, head: bytes, path: str) -> Claim | None:
        return Claim() if _SESSION.search(head) and _OWN.search(head) else None

    def read(self, group: Sequence[Source], out: Sink) -> None:
        for source in group:
            _read_file(source, out)


def _read_file(source: Source, out: Sink) -> None:
    runs: dict[str, Run] = {}
    now_ns = None
    timeless: list[Place] = []
    for number, text, line in records_of(source, decode_line, out):
        if line.type not in _READ or not line.session_id:
            if line.type not in _QUIET:
                out.passed_over("printed line")
            continue
        # A line with no time takes that of the line before, or else of the next.
        now_ns = time_ns(line.timestamp or line.written_at) or now_ns
        timeless.append(at := Place(source.source_id, number, None, text))
        while timeless and now_ns:
            timeless.pop().time_ns = now_ns
        if line.session_id not in runs:
            runs[line.session_id] = Run(at, out)
        runs[line.session_id].add(line, at)
    for id, run in runs.items():
        out.conversation(id)
        run.tell()
