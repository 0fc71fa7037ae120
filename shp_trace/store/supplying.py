"""Opens an archive for questions."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from itertools import count
from typing import Any

import duckdb
import pyarrow as pa

from shp_trace.core.errors import InputError
from shp_trace.engine import titles
from shp_trace.engine.batches import POSITION_BITS, PROBLEMS
from shp_trace.engine.duck import Engine
from shp_trace.engine.model import GIVEN, Model
from shp_trace.engine.scope import Scope
from shp_trace.engine.text import identifier, literal
from shp_trace.store import migrate, unread
from shp_trace.store.archive import Archive
from shp_trace.store.days import days_to_read
from shp_trace.store.split_traces import reread

_FILES = pa.schema([*migrate.SOURCES, ("segment", pa.string()), ("batch", pa.string())])
_SEGMENTS = pa.schema(
    dict.fromkeys(("segment", "batch"), pa.string())
    | {"source_id": pa.int32(), "nth": pa.int64(), "last_line": pa.int64()}
)

Segment = dict[str, Any]


def open_archive(
    db: duckdb.DuckDBPyConnection, name: str, model: Model, formats: Sequence[str], stack: ExitStack
) -> None:
    archive = stack.enter_context(closing(Archive.at(name)))
    supply(archive, model, formats, lambda paths: archive.define(db, "archived_events", paths))


def supply(
    archive: Archive, model: Model, formats: Sequence[str], read_files: Callable[[list[str]], None]
) -> None:
    """Give a model the archive's tables. `read_files` names Parquet files `archived_events`."""
    archive.check_version()
    if not archive.segments:
        raise InputError(f"{archive.name} is an empty archive.")
    logs = _logs([each for each in archive.segments if not formats or each["format"] in formats])
    files = pa.Table.from_pylist([log[-1] | {"file": log[0]["file"]} for log in logs], _FILES)
    segments = [each for log in logs for each in log]
    lost = [
        {"source_id": nth, "file": each.file, "cause": each.cause, **unread.PROBLEM}
        for nth, each in enumerate(unread.in_archive(archive).values(), len(segments))
    ]
    model.engine.put("files", pa.concat_tables([files, pa.Table.from_pylist(lost, _FILES)]))
    model.engine.put("segments", pa.Table.from_pylist(segments, _SEGMENTS))
    model.engine.put("archived_problems", _problems(segments, lost))
    every_path = archive.event_files()

    def widen(scope: Scope) -> None:
        days = None if scope.is_whole else days_to_read(archive, scope)
        paths = archive.event_files(days)
        model.days_skipped = len(paths) < len(every_path)
        read_files(paths or every_path[-1:])  # With no day to read, one file gives the columns.
        tables = {
            "events": _events(archive, model.engine, any_day=bool(paths)),
            "problems": f"SELECT {', '.join(PROBLEMS.names)} FROM archived_problems",
        }
        if anew := reread(archive, files, days):
            model.engine.put("outdated", anew.outdated)
            for name, rows in ("events", anew.events), ("problems", anew.problems):
                model.engine.put(f"reread_{name}", rows)
                tables[name] = f"""SELECT t.* FROM ({tables[name]}) t
                    ANTI JOIN outdated o ON t.trace_id = o.trace_id AND t.source_id = o.source_id
                    UNION ALL SELECT * FROM reread_{name}"""
        model.engine.define("all_events", titles.shown(tables["events"], model.titles), keep=False)
        model.engine.define("read_problems", tables["problems"], keep=False)
        model.built = set(GIVEN)

    model.widen = widen
    widen(model.scope)


def _logs(segments: list[Segment]) -> list[list[Segment]]:
    """Join the segments of each file that grew, and number them. A file is one source."""
    by_key = {each["segment"]: each for each in segments}
    continued = {each["continues"] for each in segments}
    logs = []
    # Writers that met one file at two lengths made a fork. The longer branch is that file.
    ends = [each for each in segments if each["segment"] not in continued]
    for end in sorted(ends, key=lambda each: (each["file"], -each["bytes"])):
        log = [by_key.pop(end["segment"]) | {"last_line": None}]
        while earlier := by_key.pop(log[-1]["continues"], None):
            # A last line that was still being written has been read whole since.
            log.append(earlier | {"last_line": earlier["lines"]})
        logs.append(log[::-1])
    numbers = count()
    for log in logs:
        for each in log:
            each |= {"nth": next(numbers)}
            each |= {"source_id": log[0]["nth"]}
    return logs


def _events(archive: Archive, engine: Engine, *, any_day: bool) -> str:
    columns = ", ".join(map(identifier, [*migrate.layouts()["events"], "batch"]))
    return f"""SELECT {columns} FROM (
        SELECT e.*, s.source_id,
            s.nth * {2**POSITION_BITS} + e.position AS event_id
        FROM ({archive.todays_events(engine)}) e
        JOIN segments s ON e.segment = s.segment AND e.batch = s.batch
        WHERE {literal(any_day)} AND coalesce(e.line <= s.last_line, TRUE)
    ) numbered"""


def _problems(segments: list[Segment], lost: list[dict[str, Any]]) -> pa.Table:
    problems = [
        {**problem, "source_id": each["source_id"]}
        for each in segments
        for problem in each["problems"]
        if each["last_line"] is None or problem["line"] <= each["last_line"]
    ]
    return pa.Table.from_pylist(problems + lost, PROBLEMS)
