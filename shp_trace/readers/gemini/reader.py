"""Reads the files of one conversation: its own, and those of its children."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shp_trace.readers.gemini.chat import Chat
from shp_trace.readers.gemini.records import tell
from shp_trace.readers.homes import home_of
from shp_trace.readers.lines import BOM, DamagedFile, chunks
from shp_trace.readers.protocol import Claim, Sink, Source, SourceTraits

_SESSION = re.compile(rb'"sessionId"\s*:\s*"([^"\\]+)"')
_PROJECT = re.compile(rb'"projectHash"\s*:')
_CHILD = re.compile(rb'"kind"\s*:\s*"subagent"')


class GeminiReader:
    format = "gemini"
    traits = SourceTraits(rank=1)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        home = Path(env.get("GEMINI_CLI_HOME") or home_of(env)).expanduser()
        return [home / ".gemini" / "tmp" / "*" / "chats"]

    def claims(self, head: bytes, path: str) -> Claim | None:
        session = b'"projectHash"' in head and _PROJECT.search(head) and _SESSION.search(head)
        if not session:
            return None
        # Only its folder says whose child it is.
        above = Path(path).absolute().parent.name
        is_below = _CHILD.search(head) and above != "chats"
        group = above if is_below else session[1].decode(errors="replace")
        return Claim(group, by_line=not head.startswith(b"{") or b"\n" not in head.rstrip())

    def read(self, group: Sequence[Source], out: Sink) -> None:
        chats = [Chat(source) for source in group]
        for chat in chats:
            chat.read(out, _is_by_line(chat.source))
        tell(group[0].group or "", chats, out)


def _is_by_line(source: Source) -> bool:
    try:
        head = next(chunks(source.path, source.file), b"")
    except DamagedFile:
        return True
    return not re.match(rb"\s*{[ \t\r]*\n", head.removeprefix(BOM))
