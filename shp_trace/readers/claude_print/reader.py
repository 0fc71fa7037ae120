"""Reads the printed runs of a conversation together, since each may state the cost of all."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from shp_trace.readers.claude_print.bill import main_thread
from shp_trace.readers.claude_print.lines import Line, decode_line
from shp_trace.readers.claude_print.run import Process, Run
from shp_trace.readers.decoding import time_ns
from shp_trace.readers.lines import records_of
from shp_trace.readers.protocol import Claim, Place, Sink, Source, SourceTraits

_READ = ("system", "assistant", "user", "result")
_QUIET = frozenset(
    """stream_event rate_limit_event tool_progress tool_use_summary auth_status control_request
    control_response prompt_suggestion keep_alive""".split()
)
_SESSION = re.compile(rb'"session_id"\s*:\s*"?([\w-]*)')
_OWN = re.compile(rb'"(?:parent_tool_use_id|total_cost_usd)"\s*:|"subtype"\s*:\s*"init"')


class ClaudePrintReader:
    format = "claude-print"
    traits = SourceTraits(rank=3, stands_in=True)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        return ()

    def claims(self, head: bytes, path: str) -> Claim | None:
        session = _SESSION.search(head)
        if not (session and _OWN.search(head)):
            return None
        return Claim(f"printed {session[1].decode(errors='replace')}" if session[1] else None)

    def read(self, group: Sequence[Source], out: Sink) -> None:
        conversations: defaultdict[str, _Conversation] = defaultdict(_Conversation)
        for source in group:
            for id, line, at in _lines(source, out):
                conversations[id].add(line, at)
        for id, conversation in conversations.items():
            processes = conversation.in_order()
            run = Run(processes[0][0][1], out)
            for process in processes:
                run.add_process(process)
            out.conversation(id)
            run.tell()


class _Conversation:
    """Its lines, once each. A file begins a process, and so does a process's first result."""

    def __init__(self) -> None:
        self._processes: list[Process] = []
        self._holders: dict[str, Process] = {}
        self._open: dict[int, Process] = {}

    def add(self, line: Line, at: Place) -> None:
        if line.uuid in self._holders:  # A longer copy goes on where the shorter one stopped.
            self._open[at.source_id] = self._holders[line.uuid]
            return
        process = self._open.get(at.source_id)
        if process is None:
            self._processes.append(process := [])
        elif line.result_index == 0 and (ended := _after_results(process)):
            process[ended:], process = [], process[ended:]
            self._processes.append(process)
            self._holders |= {each.uuid: process for each, _ in process if each.uuid}
        process.append((line, at))
        self._open[at.source_id] = process
        if line.uuid:
            self._holders[line.uuid] = process

    def in_order(self) -> list[Process]:
        """`--output-format json` prints no time, but a resumed run's cost includes the earlier."""
        is_timed = all(map(_time, self._processes))
        return sorted(self._processes, key=_time if is_timed else _cost)


def _after_results(process: Process) -> int:
    return max((n for n, (line, _) in enumerate(process, 1) if line.type == "result"), default=0)


def _time(process: Process) -> int:
    times = (time_ns(line.timestamp or line.written_at) for line, _ in process)
    return next(filter(None, times), 0)


def _cost(process: Process) -> tuple[float, bool]:
    """A resumed run that was refused states the same cost, and has no calls of its own."""
    is_idle = not any(main_thread(line) for line, _ in process if line.type == "result")
    return max(line.total_cost_usd or 0 for line, _ in process), is_idle


def _lines(source: Source, out: Sink) -> Iterator[tuple[str, Line, Place]]:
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
        yield line.session_id, line, at
