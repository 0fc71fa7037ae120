"""Reads each conversation in OpenCode's database as a source of its own."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shp_trace.readers.homes import home_of
from shp_trace.readers.opencode.database import copy_conversations, has_sessions
from shp_trace.readers.opencode.records import tell
from shp_trace.readers.opencode.rows import threads_in
from shp_trace.readers.protocol import Claim, Sink, Source, SourceTraits, Unpacked


class OpenCodeReader:
    format = "opencode"
    traits = SourceTraits(rank=1)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        data = Path(env.get("XDG_DATA_HOME") or home_of(env) / ".local" / "share") / "opencode"
        # Each channel of releases has a database of its own.
        return [data / (env.get("OPENCODE_DB") or "opencode*.db")]

    def claims(self, head: bytes, path: str) -> Claim | None:
        is_ours = head.startswith(b"SQLite format 3\0") and has_sessions(Path(path))
        return Claim(by_line=False) if is_ours else None

    def unpack(self, path: Path, name: str, folder: Path) -> Iterable[Unpacked]:
        return copy_conversations(path, name, folder)

    def read(self, group: Sequence[Source], out: Sink) -> None:
        for source in group:
            tell(source.group or "", threads_in(source, out), out)
