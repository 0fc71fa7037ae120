"""Reads the rollouts of threads that spawned or forked each other."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shp_trace.readers.codex.family import Family
from shp_trace.readers.codex.header import header_in
from shp_trace.readers.codex.rollout import Rollout
from shp_trace.readers.codex.titles import FOLDERS
from shp_trace.readers.decoding import text_at, value_at, value_of
from shp_trace.readers.homes import folders_in, home_of
from shp_trace.readers.protocol import Claim, Sink, Source, SourceTraits

_TYPE = re.compile(
    rb'"type"\s*:\s*"(session_meta|turn_context|token_usage_record|event_msg|response_item)"'
)


class CodexReader:
    format = "codex"
    traits = SourceTraits(rank=1)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        homes = folders_in(env.get("CODEX_HOME")) or [home_of(env) / ".codex"]
        return [home / folder for home in homes for folder in FOLDERS]

    def claims(self, head: bytes, path: str) -> Claim | None:
        if b'"payload"' not in head or not _TYPE.search(head):
            return None
        line = value_of(head)
        header = text_at(line, "type") == "session_meta" and header_in(value_at(line, "payload"))
        return Claim(header.id, kin=header.kin) if header else Claim()

    def read(self, group: Sequence[Source], out: Sink) -> None:
        rollouts = [Rollout(source, out) for source in group]
        for rollout in rollouts:
            rollout.read()
        Family(rollouts).tell(out)
