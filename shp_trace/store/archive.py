"""The archive: Parquet by day, to which many machines write with no lock.

A write is a batch. Its files are named by its content, and count once its manifest is there.
Each log adds a segment: all of a new file, or what a stream has grown by.
"""

import glob
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.fs

from shp_trace.core.errors import InputError
from shp_trace.core.schema import COUNT, TEXT
from shp_trace.engine.duck import DuckEngine, Engine
from shp_trace.engine.text import literal
from shp_trace.store import migrate

MARKER = "_archive.json"
NO_DAY = "none"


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

    def event_files(self, days: Collection[str] | None = None) -> list[str]:
        return [
            f"events/day={day}/{manifest['batch']}.parquet"
            for manifest in self.manifests
            for day in manifest["days"]
            if days is None or day in days
        ]

    def define(self, db: duckdb.DuckDBPyConnection, name: str, paths: list[str]) -> None:
        """Name the rows of some of the Parquet files, which may differ in their columns."""
        files, engine = [f"{self.root}/{path}" for path in paths], DuckEngine(db)
        if self.is_local:
            # DuckDB would take these characters in a folder's name for a pattern.
            plain = literal([glob.escape(file) for file in files])
            options = "hive_partitioning = false, union_by_name = true"
            engine.define(name, f"FROM read_parquet({plain}, {options})", keep=False)
            return
        from pyarrow import dataset

        found = dataset.dataset(files, filesystem=self.fs)
        ages = [each.physical_schema for each in found.get_fragments()]
        db.register("given", found.replace_schema(pa.unify_schemas(ages)))
        engine.define(name, "FROM given", keep=True)

    def todays_events(self, engine: Engine) -> str:
        """Give a query for `archived_events` with nulls in the columns that they are older than."""
        layout = migrate.layouts()["events"] | {"batch": TEXT, "segment": TEXT, "position": COUNT}
        del layout["event_id"], layout["source_id"]
        present = engine.table("SELECT * FROM archived_events LIMIT 0").column_names
        columns = migrate.todays_columns(layout, present, f"{self.name} is an archive")
        return f"SELECT {', '.join(columns)} FROM archived_events"

    def _json(self, path: str) -> Any:
        with self.fs.open_input_stream(f"{self.root}/{path}") as file:
            try:
                return json.loads(file.read())
            except ValueError:
                raise InputError(f"{self.name}/{path} is damaged.") from None
