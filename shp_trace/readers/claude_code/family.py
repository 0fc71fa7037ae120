"""Reads the files of one conversation: its own, and those of its children."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count

import pyarrow as pa

from shp_trace.core.redaction import secrets_in
from shp_trace.readers.claude_code.lines import Line, decode_line
from shp_trace.readers.claude_code.records import Positions, Recorder
from shp_trace.readers.claude_code.session import MAIN, Place, Session
from shp_trace.readers.inputs import Source
from shp_trace.readers.intake import SECRET_HINT, Intake, Row, encode, hash_of
from shp_trace.readers.lines import DamagedFile, line_blocks
from shp_trace.readers.records import BadLine, parse_line, time_problem

_KNOWN = frozenset(
    """user assistant progress system summary attachment queue-operation file-history-snapshot
    permission-mode mode last-prompt custom-title ai-title agent-name agent-color agent-setting
    pr-link atis-latch tag cost-state""".split()
)


class Family:
    def __init__(self, intake: Intake, sources: list[Source]) -> None:
        self._intake, self._sources = intake, sources
        self._sessions: dict[str, Session] = {}
        self._positions: Positions = defaultdict(count)
        self._inline: dict[str | None, str] = {}
        self.unknown = 0

    def rows(self) -> Iterator[Row]:
        for source in self._sources:
            with source.being_read(self._intake.hashes):
                yield from self._read(source)
        for session in self._sessions.values():
            yield from Recorder(session, self._intake, self._positions).rows()

    def _read(self, source: Source) -> Iterator[Row]:
        after = 1
        try:
            for first, block in line_blocks(source.path, source.file, source.seen):
                after = first + len(block)
                for number, text in enumerate(block, first):
                    if text and not text.isspace():
                        self._add(source, number, text)
                if self._intake.hashes:
                    yield from self._secrets(source, first, block)
        except DamagedFile:
            self._intake.damaged(source, after)

    def _add(self, source: Source, number: int, text: bytes) -> None:
        try:
            line = decode_line(text)
            if line.type not in _KNOWN and b'"output_tokens":' in text:
                raise BadLine(
                    "unknown_usage", "token counts on a line of a type that we do not know"
                )
        except BadLine as fault:
            self._intake.skip(source, number, text, fault)
            return
        if line.type not in _KNOWN:
            self.unknown += 1
            return
        id = line.session_id or source.session or ""
        if id not in self._sessions:
            self._sessions[id] = Session(id, self._intake.include_content)
        line_hash = hash_of(text) if self._intake.hashes else None
        time = _time(line)
        if time is None and line.type == "assistant":
            code, cause = time_problem({})
            self._intake.problem(source.source_id, number, code, cause, False, hash_of(text))
        self._sessions[id].add(line, Place(source, number, line_hash, time, self._thread(line)))

    def _thread(self, line: Line) -> str:
        if not line.is_sidechain:
            return MAIN
        if line.agent_id:
            return line.agent_id
        # Old versions write children inline, each as a chain of its own.
        thread = self._inline.get(line.parent_uuid) or f"inline-{line.uuid}"
        if line.uuid:
            self._inline[line.uuid] = thread
        return thread

    def _secrets(self, source: Source, first: int, block: list[bytes]) -> Iterator[Row]:
        """Give an event with no data for each line that holds a secret."""
        import pyarrow.compute as pc

        hints = pc.match_substring_regex(pa.array(block, pa.binary()), SECRET_HINT)
        for index in pc.indices_nonzero(hints).to_pylist():
            found: set[str] = set()
            time = None
            with suppress(BadLine, RecursionError):
                secrets_in(parse_line(block[index]), found)
                time = _time(decode_line(block[index]))
            if found:
                text = encode({"type": "message", "timestamp": time and time.isoformat()})
                place = source.source_id, next(self._positions[source.source_id]), first + index
                yield Row(*place, text, hash_of(block[index]), ", ".join(sorted(found)))


def _time(line: Line) -> datetime | None:
    try:
        time = datetime.fromisoformat(line.timestamp)
    except (TypeError, ValueError):
        return None
    return (time if time.tzinfo else time.replace(tzinfo=UTC)) if 1970 <= time.year < 2262 else None
