"""Reads the files of one conversation: its own, and those of its children."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from shp_trace.readers.claude_code.lines import MAIN, Line, Message, Spot, decode_line
from shp_trace.readers.claude_code.records import tell
from shp_trace.readers.claude_code.session import NOTES, TITLES, Session
from shp_trace.readers.claude_code.stated import decode_cost_state
from shp_trace.readers.decoding import NO_TIME, BadLine, time_ns
from shp_trace.readers.homes import folders_in, home_of
from shp_trace.readers.lines import Records, records_by_source
from shp_trace.readers.protocol import Claim, Place, Sink, Source, SourceTraits

_KNOWN = frozenset(
    """user assistant progress system summary attachment queue-operation file-history-snapshot
    permission-mode mode last-prompt custom-title ai-title agent-name agent-color agent-setting
    pr-link atis-latch tag cost-state tools-used api-request api-request-blob api-request-route
    api-request-shape""".split()
)
_READ = NOTES | {"assistant", "user", "cost-state"}
_UNTITLED = _READ - TITLES
_TYPE = re.compile(rb'"type"\s*:\s*"(?:%b)"' % "|".join(sorted(_KNOWN)).encode())
_SESSION = re.compile(rb'"sessionId"\s*:\s*"([^"\\]+)"')


class ClaudeCodeReader:
    format = "claude-code"
    traits = SourceTraits(rank=1)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        home = home_of(env)
        usual = [home / ".claude", Path(env.get("XDG_CONFIG_HOME") or home / ".config", "claude")]
        return [folder / "projects" for folder in folders_in(env.get("CLAUDE_CONFIG_DIR")) or usual]

    def claims(self, head: bytes, path: str) -> Claim | None:
        start = head.find(b'"sessionId"')
        session = start >= 0 and _TYPE.search(head) and _SESSION.search(head, start)
        return Claim(session[1].decode(errors="replace")) if session else None

    def read(self, group: Sequence[Source], out: Sink) -> None:
        out.later(partial(_gather, records_by_source(group, decode_line, out), out))


def _gather(files: Iterable[tuple[Source, Records[Line]]], out: Sink) -> None:
    sessions: dict[str, Session] = {}
    inline: dict[str | None, str] = {}
    for source, records in files:
        _read_file(source, records, sessions, inline, out)
    for session in sessions.values():
        out.later(partial(tell, session, out))


def _read_file(
    source: Source,
    records: Records[Line],
    sessions: dict[str, Session],
    inline: dict[str | None, str],
    out: Sink,
) -> None:
    source_id, path, hashes, now_ns = source.source_id, source.path, out.wants("hashes"), None
    session: Session | None = None
    timeless: list[Spot] = []
    read = _READ if out.wants("descriptions") else _UNTITLED
    for number, text, line in records:
        kind = line.type
        if kind not in _KNOWN:
            _pass_over(Place(source_id, number), text, out)
            continue
        id = line.session_id or source.group or ""
        if session is None or id != session.id:
            session = sessions[id] = sessions.get(id) or Session(id, out)
        # A line with no time takes that of the line before, or else of the next.
        if line.timestamp:
            now_ns = time_ns(line.timestamp) or now_ns
            while timeless and now_ns:
                timeless.pop().time_ns = now_ns
        thread = _thread(line, inline) if line.is_sidechain or line.agent_id else MAIN
        if kind not in read:
            continue
        kept = text if hashes else None
        at = Spot(source_id, number, now_ns, kept, None, None, None, thread, path)
        if kind == "assistant" or kind == "user":
            if now_ns is None and kind == "assistant":
                timeless.append(at)
            if type(message := line.message) is Message:
                session.add_message(line, message, at)
            elif message and kind == "assistant":
                cause = "a reply whose `message` is text, and not an object"
                out.problem(Place(source_id, number, text=text), "bad_usage", cause, skipped=True)
        elif kind == "cost-state":
            try:
                session.costs.append((now_ns or 0, decode_cost_state(text)))
            except BadLine as error:
                out.problem(Place(source_id, number, text=text), *error.args)
        else:
            session.add_note(line, at)
    for at in timeless:
        out.problem(at, "bad_time", NO_TIME)


def _pass_over(at: Place, text: bytes, out: Sink) -> None:
    if b'"output_tokens":' in text:
        at.text, cause = text, "token counts on a line of a type that we do not know"
        out.problem(at, "unknown_usage", cause, skipped=True)
    else:
        out.passed_over("transcript line")


def _thread(line: Line, inline: dict[str | None, str]) -> str:
    if line.agent_id and line.is_sidechain is not False:
        return line.agent_id
    if not line.is_sidechain:
        return MAIN
    # Old versions write children inline, each as a chain of its own.
    thread = inline.get(line.parent_uuid) or f"inline-{line.uuid}"
    if line.uuid:
        inline[line.uuid] = thread
    return thread
