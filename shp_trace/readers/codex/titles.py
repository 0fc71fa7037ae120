"""The names of threads, which Codex keeps in one file beside its folders of rollouts."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from shp_trace.core.errors import InputError
from shp_trace.readers.decoding import BadLine, parse_line, text_at
from shp_trace.readers.lines import numbered_lines

FOLDERS = ("sessions", "archived_sessions")


def indexed_title(rollout: str, thread: str) -> str | None:
    whole = rollout if os.path.isabs(rollout) else os.path.join(os.getcwd(), rollout)
    if (index := _index_above(os.path.dirname(whole))) is None:
        return None
    try:
        status = index.stat()
        return _titles(index, status.st_mtime_ns, status.st_size).get(thread)
    except (OSError, InputError):
        return None


@lru_cache(64)
def _index_above(folder: str) -> Path | None:
    above = (each for each in (Path(folder), *Path(folder).parents) if each.name in FOLDERS)
    return next((each.with_name("session_index.jsonl") for each in above), None)


@lru_cache(4)
def _titles(index: Path, *version: int) -> dict[str | None, str | None]:
    titles = {}
    for _, line in numbered_lines(index):
        with suppress(BadLine):
            entry = parse_line(line)
            titles[text_at(entry, "id")] = text_at(entry, "thread_name")
    return titles
