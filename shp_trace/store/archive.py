"""The archive: Parquet by day, to which many machines write with no lock.

A write is a batch. Its files are named by its content, and count once its manifest is there.
Each log adds a segment: all of a new file, or what a stream has grown by.
"""

import glob
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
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
_WITHOUT_FOLDERS = ("s3", "gcs")
_REQUESTS_AT_ONCE = 8
_FETCH_BYTES = 16 * 2**20  # Each read is a request.


@dataclass
class Archive:
    name: str
    fs: Any
    root: str
    _fetched: TemporaryDirectory[str] | None = None

    @classmethod
    def at(cls, name: str) -> "Archive":
        if "://" not in name:
            return cls(name, pyarrow.fs.LocalFileSystem(), Path(name).resolve().as_posix())
        try:
            fs, root = pyarrow.fs.FileSystem.from_uri(name)
        except (pa.ArrowException, ValueError):
            # The message leaves out the URL, which may hold a credential.
            raise InputError(
                "An archive's URL is like s3://BUCKET/FOLDER, or begins gs://, abfs:// or file://."
            ) from None
        return cls(f"{name.partition('://')[0]}://{root}", fs, root.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, pyarrow.fs.LocalFileSystem)

    def exists(self, path: str) -> bool:
        try:
            found = self.fs.get_file_info(f"{self.root}/{path}")
        except OSError as error:  # This is each command's first request.
            advice = "" if self.is_local else "\nCheck the credentials, region and endpoint."
            raise InputError(f"{self.name} cannot be reached: {error}{advice}") from None
        return bool(found.type == pyarrow.fs.FileType.File)

    def check_version(self) -> str:
        if not self.exists(MARKER):
            raise InputError(f"There is no archive at {self.name}.")
        version = self._json(MARKER).get("format_version")
        migrate.check_version(version, f"{self.name} is an archive")
        return str(version)

    def listing(self, folder: str) -> list[str]:
        selector = pyarrow.fs.FileSelector(
            f"{self.root}/{folder}".rstrip("/"), allow_not_found=True
        )
        names = (info.base_name for info in self.fs.get_file_info(selector))
        return sorted(name for name in names if not name.startswith("."))

    @cached_property
    def manifests(self) -> list[dict[str, Any]]:
        return self.documents([f"batches/{name}" for name in self.listing("batches")])

    def documents(self, paths: list[str]) -> list[Any]:
        return _at_once(self._json, paths)

    @cached_property
    def segments(self) -> list[dict[str, Any]]:
        """Every segment that no later one has replaced, in an order that all readers agree on."""
        found = {s["segment"]: s for manifest in self.manifests for s in manifest["segments"]}
        replaced = set()
        for each in found.values():
            key = each["replaces"]
            while key in found and key not in replaced:
                replaced.add(key)
                key = found[key]["continues"]
        standing = (each for key, each in found.items() if key not in replaced)
        return sorted(standing, key=lambda each: (each["file"], each["bytes"], each["segment"]))

    @contextmanager
    def writing(self, path: str) -> Iterator[Any]:
        """Give a stream to a file that appears whole, or not at all."""
        final = f"{self.root}/{path}"
        folder, _, name = final.rpartition("/")
        # On an object store too, since pyarrow completes an upload that an error has cut short.
        partial = f"{folder}/.{name}.{os.urandom(4).hex()}.part"
        if self.fs.type_name not in _WITHOUT_FOLDERS:
            self.fs.create_dir(folder)
        try:
            with self.fs.open_output_stream(partial, compression=None) as out:
                yield out
            self._publish(partial, path)
        except BaseException:
            with suppress(OSError):
                self.fs.delete_file(partial)
            raise

    def _publish(self, partial: str, path: str) -> None:
        if self.is_local:
            # Windows flushes only a handle that may write.
            with Path(partial).open("r+b") as written:
                os.fsync(written.fileno())
        # A batch's file is named by its content, so one that is there serves as well. A reader
        # may be halfway through it, and on Windows then keeps it from being replaced.
        if path != MARKER and self.exists(path):
            self.fs.delete_file(partial)
        else:
            self.fs.move(partial, f"{self.root}/{path}")

    def event_files(self, days: Collection[str] | None = None) -> list[str]:
        return [
            f"events/day={day}/{manifest['batch']}.parquet"
            for manifest in self.manifests
            for day in manifest["days"]
            if days is None or day in days
        ]

    def at_hand(self, paths: list[str]) -> list[str]:
        """Give these files' names on this machine. Each is fetched once, until `close`."""
        if self.is_local:
            return [f"{self.root}/{path}" for path in paths]
        self._fetched = self._fetched or TemporaryDirectory(prefix="shp-trace-")
        folder = Path(self._fetched.name)
        return _at_once(lambda path: self._fetch(folder, path), paths)

    def _fetch(self, folder: Path, path: str) -> str:
        # A manifest is no authority on where this machine's files go.
        copy = folder / f"{hashlib.sha256(path.encode()).hexdigest()}.parquet"
        if not copy.exists():
            with self._opened(path) as file, copy.with_suffix("").open("wb") as out:
                shutil.copyfileobj(file, out, _FETCH_BYTES)
            copy.with_suffix("").rename(copy)
        return str(copy)

    def close(self) -> None:
        if self._fetched:
            self._fetched.cleanup()

    def define(self, db: duckdb.DuckDBPyConnection, name: str, paths: list[str]) -> None:
        """Name the rows of some of the Parquet files, which may differ in their columns."""
        # DuckDB would take some characters in a folder's name for a pattern.
        plain = literal([glob.escape(file) for file in self.at_hand(paths)])
        options = "hive_partitioning = false, union_by_name = true"
        DuckEngine(db).define(name, f"FROM read_parquet({plain}, {options})", keep=False)

    def todays_events(self, engine: Engine) -> str:
        """Give a query for `archived_events` with nulls in the columns that they are older than."""
        layout = migrate.layouts()["events"] | {"batch": TEXT, "segment": TEXT, "position": COUNT}
        del layout["event_id"], layout["source_id"]
        present = engine.table("SELECT * FROM archived_events LIMIT 0").column_names
        columns = migrate.todays_columns(layout, present, f"{self.name} is an archive")
        return f"SELECT {', '.join(columns)} FROM archived_events"

    def _json(self, path: str) -> Any:
        with self._opened(path) as file:
            try:
                return json.loads(file.read())
            except ValueError:
                raise InputError(f"{self.name}/{path} is damaged.") from None

    def _opened(self, path: str) -> Any:
        try:
            return self.fs.open_input_stream(f"{self.root}/{path}", compression=None)
        except FileNotFoundError:
            raise InputError(f"{self.name}/{path} is missing from the archive.") from None


def _at_once(fetch: Callable[[str], Any], paths: list[str]) -> list[Any]:
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        return list(pool.map(fetch, paths))
    finally:
        pool.shutdown(cancel_futures=True)
