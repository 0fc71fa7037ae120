"""The archive: Parquet by day, to which many machines write with no lock.

A write is a batch. Its files are named by its content, and count once its manifest is there.
Each log adds a segment: all of a new file, or what a stream has grown by.
"""

import glob
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from shp_trace.core.errors import InputError
from shp_trace.core.schema import COUNT, TEXT
from shp_trace.engine.batches import POSITION_BITS, PROBLEMS
from shp_trace.engine.duck import Engine
from shp_trace.engine.model import GIVEN, Model
from shp_trace.engine.scope import Scope
from shp_trace.engine.text import identifier, literal
from shp_trace.store import migrate

MARKER = "_archive.json"
NO_DAY = "none"
_SOURCES = pa.schema([*migrate.SOURCES, ("segment", pa.string()), ("batch", pa.string())])


@dataclass
class Archive:
    name: str
    fs: Any
    root: str

    @classmethod
    def at(cls, name: str) -> "Archive":
        if "://" not in name:
            return cls(name, pyarrow.fs.LocalFileSystem(), str(Path(name).resolve()))
        try:
            fs, root = pyarrow.fs.FileSystem.from_uri(name)
        except (pa.ArrowException, ValueError):
            # The message leaves out the URL, which may hold a credential.
            raise InputError("An archive's URL begins s3://, gs://, abfs:// or file://.") from None
        return cls(f"{name.partition('://')[0]}://{root}", fs, root.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, pyarrow.fs.LocalFileSystem)

    def exists(self, path: str) -> bool:
        return bool(self.fs.get_file_info(f"{self.root}/{path}").type == pyarrow.fs.FileType.File)

    def check_version(self) -> str:
        if not self.exists(MARKER):
            raise InputError(f"There is no archive at {self.name}.")
        version = self._json(MARKER).get("format_version")
        migrate.check_version(version, f"{self.name} is an archive")
        return str(version)

    def listing(self, folder: str) -> list[str]:
        selector = pyarrow.fs.FileSelector(f"{self.root}/{folder}", allow_not_found=True)
        names = (info.base_name for info in self.fs.get_file_info(selector))
        return sorted(name for name in names if not name.startswith("."))

    @cached_property
    def manifests(self) -> list[dict[str, Any]]:
        return [self._json(f"batches/{name}") for name in self.listing("batches")]

    @cached_property
    def segments(self) -> list[dict[str, Any]]:
        """Every segment that no later one has replaced, in an order that all readers agree on."""
        found = {s["segment"]: s for manifest in self.manifests for s in manifest["segments"]}
        replaced = {each["replaces"] for each in found.values()}
        standing = (each for key, each in found.items() if key not in replaced)
        return sorted(standing, key=lambda each: (each["file"], each["bytes"], each["segment"]))

    @contextmanager
    def writing(self, path: str) -> Iterator[Any]:
        """Give a stream to a file that appears whole, or not at all."""
        final = f"{self.root}/{path}"
        folder, _, name = final.rpartition("/")
        partial = f"{folder}/.{name}.{os.urandom(4).hex()}.part"
        self.fs.create_dir(folder)
        with self.fs.open_output_stream(partial, compression=None) as out:
            yield out
        if self.is_local:
            # Windows flushes only a handle that may write.
            with Path(partial).open("r+b") as written:
                os.fsync(written.fileno())
        self.fs.move(partial, final)

    def event_files(self, scope: Scope) -> list[str]:
        """List the files of the days that hold a record of any trace that `scope` reaches."""
        days = None if scope.is_whole else self._days(scope)
        files = [
            (day, f"{self.root}/events/day={day}/{manifest['batch']}.parquet")
            for manifest in self.manifests
            for day in manifest["days"]
        ]
        return [file for day, file in files if days is None or day in days or day == NO_DAY]

    def _days(self, scope: Scope) -> set[str]:
        paths = [f"{self.root}/traces/{manifest['batch']}.parquet" for manifest in self.manifests]
        with duckdb.connect() as db:
            db.register("traces", pq.read_table(paths, filesystem=self.fs))
            found = db.execute(
                """SELECT DISTINCT day FROM traces WINDOW whole AS (PARTITION BY trace_id)
                QUALIFY ($trace IS NULL OR trace_id = $trace)
                    AND ($since IS NULL OR max(last_ns) OVER whole >= $since)
                    AND ($until IS NULL OR min(first_ns) OVER whole < $until)""",
                {"trace": scope.trace, "since": scope.since_ns, "until": scope.until_ns},
            )
            return {day for (day,) in found.fetchall()}

    def _json(self, path: str) -> Any:
        with self.fs.open_input_stream(f"{self.root}/{path}") as file:
            try:
                return json.loads(file.read())
            except ValueError:
                raise InputError(f"{self.name}/{path} is damaged.") from None


def supply(archive: Archive, model: Model, read_files: Callable[[list[str]], None]) -> None:
    """Give a model the archive's tables. `read_files` names Parquet files `archived_events`."""
    archive.check_version()
    if not archive.segments:
        raise InputError(f"{archive.name} is an empty archive.")
    _put_sources(archive, model.engine)
    every_file = archive.event_files(Scope())

    def widen(scope: Scope) -> None:
        files = archive.event_files(scope)
        model.days_skipped = len(files) < len(every_file)
        read_files(files or every_file[-1:])  # With no day to read, one file gives the columns.
        events = f"""SELECT e.*, s.source_id,
                CAST(s.source_id AS BIGINT) * {2**POSITION_BITS} + e.position AS event_id
            FROM ({_todays_events(archive, model.engine)}) e
            JOIN files s ON e.segment = s.segment AND e.batch = s.batch
            WHERE {literal(bool(files))}"""
        columns = ", ".join(map(identifier, [*migrate.layouts()["events"], "batch"]))
        model.engine.define("all_events", f"SELECT {columns} FROM ({events}) n", keep=False)
        model.built = set(GIVEN)

    model.widen = widen
    widen(model.scope)


def _todays_events(archive: Archive, engine: Engine) -> str:
    layout = migrate.layouts()["events"] | {"batch": TEXT, "segment": TEXT, "position": COUNT}
    del layout["event_id"], layout["source_id"]
    present = engine.table("SELECT * FROM archived_events LIMIT 0").column_names
    columns = migrate.todays_columns(layout, present, f"{archive.name} is an archive")
    return f"SELECT {', '.join(columns)} FROM archived_events"


def _put_sources(archive: Archive, engine: Engine) -> None:
    segments = [{**each, "source_id": nth} for nth, each in enumerate(archive.segments)]
    engine.put("files", pa.Table.from_pylist(segments, _SOURCES))
    continued = {each["continues"] for each in segments}
    problems = [
        {**problem, "source_id": each["source_id"]}
        for each in segments
        for problem in each["problems"]
        # A last line that was still being written has been read whole since.
        if each["segment"] not in continued or problem["line"] <= each["lines"]
    ]
    engine.put("read_problems", pa.Table.from_pylist(problems, PROBLEMS))


def open_archive(db: duckdb.DuckDBPyConnection, name: str, model: Model) -> None:
    archive = Archive.at(name)

    def read_files(files: list[str]) -> None:
        if archive.is_local:
            # DuckDB would take these characters in a folder's name for a pattern.
            plain = [glob.escape(file) for file in files]
            parquet = (
                f"read_parquet({literal(plain)}, hive_partitioning = false, union_by_name = true)"
            )
            model.engine.define("archived_events", f"FROM {parquet}", keep=False)
        else:
            from pyarrow import dataset

            found = dataset.dataset(files, filesystem=archive.fs)
            ages = [each.physical_schema for each in found.get_fragments()]
            db.register("given", found.replace_schema(pa.unify_schemas(ages)))
            model.engine.define("archived_events", "FROM given", keep=True)

    supply(archive, model, read_files)
