"""Durable tasks in SQLite: one child for each task id, across threads, processes and restarts."""

from __future__ import annotations

import json
import os
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

from filelock import lock_descriptor

from dispatcher.base.cancellation import POLL_SEC
from dispatcher.base.errors import Refused
from shp_trace.core.errors import InputError

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"shpT")
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE store (id TEXT NOT NULL)",
    """CREATE TABLE tasks (
        project TEXT, principal TEXT, agent TEXT, task_id TEXT,
        parent_id TEXT NOT NULL, arguments_hash TEXT NOT NULL, immutable INTEGER NOT NULL,
        run_id TEXT NOT NULL, result TEXT,
        PRIMARY KEY (project, principal, agent, task_id))""",
)
_KEY = "project = ? AND principal = ? AND agent = ? AND task_id = ?"


class Key(NamedTuple):
    """What names one task."""

    project: str
    principal: str
    agent: str
    task_id: str


@dataclass(frozen=True)
class Earlier:
    """A task's one run. `result` is None if its process died."""

    run_id: str
    result: dict[str, Any] | None


class TaskStore:
    """The state file. Beside it, `NAME.locks` has a lock for each running task."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).resolve()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)  # It will hold answers.
        with self.transaction() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO store VALUES (?)", [secrets.token_hex(8)])
            if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
                raise InputError(f"Cannot keep tasks in {path}: it is some other kind of file.")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version != FORMAT_VERSION:
                raise InputError(
                    f"{path} holds tasks in format {version}, and this shp-trace reads format "
                    f"{FORMAT_VERSION}. Upgrade shp-trace."
                )
            self.id: str = database.execute("SELECT id FROM store").fetchone()[0]

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Give the file to this thread alone. What it writes is on disk when the block ends."""
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute("BEGIN IMMEDIATE")
                yield database
        except sqlite3.Error as error:
            raise InputError(f"Cannot keep tasks in {self.path}: {error}.") from error


class Claim:
    """One caller's attempt on a task.

    Whoever runs a task holds its lock, which the system frees if the process dies. So a task that
    has no result while we hold the lock was interrupted, and no time-out has to guess at that.
    """

    def __init__(
        self, store: TaskStore, key: Key, parent_id: str, arguments: object, immutable: bool
    ) -> None:
        self._store, self._key, self._parent_id = store, key, parent_id
        self._hash, self._immutable = _hash(arguments), immutable
        self._lock_path = Path(f"{store.path}.locks", _hash(key))
        self._lock: FileIO | None = None

    def wait(self, check: Callable[[], None]) -> Earlier | None:
        """Give the task's run once it has ended, or None if it is ours to run. Then `release`."""
        while True:
            earlier = self._earlier()
            if self._lock or (earlier and earlier.result):
                return earlier
            self._lock_path.parent.mkdir(exist_ok=True)
            lock = FileIO(self._lock_path, "a")
            if lock_descriptor(lock.fileno(), blocking=False):
                self._lock = lock
            else:
                lock.close()
                check()
                time.sleep(POLL_SEC)

    def _earlier(self) -> Earlier | None:
        columns = "parent_id, arguments_hash, immutable, run_id, result"
        with self._store.transaction() as database:
            row = database.execute(
                f"SELECT {columns} FROM tasks WHERE {_KEY}", self._key
            ).fetchone()
        if row is None:
            return None
        parent_id, arguments_hash, immutable, run_id, result = row
        task = self._key.task_id
        if parent_id != self._parent_id:
            reason = f"The task '{task}' belongs to another parent. Use another task id."
            raise Refused("task_conflict", reason, asked=task, limit="its first parent")
        if arguments_hash != self._hash and (immutable or self._immutable):
            reason = f"The durable task '{task}' ran with other arguments. Use another task id."
            raise Refused("task_changed", reason, asked=task, limit="its first arguments")
        return Earlier(run_id, result and json.loads(result))

    def take(self, run_id: str) -> None:
        """Record, before the child starts, that this is the task's one run."""
        row = (*self._key, self._parent_id, self._hash, self._immutable, run_id)
        with self._store.transaction() as database:
            database.execute("INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)", row)

    def finish(self, result: dict[str, Any]) -> None:
        """Keep the result for every later caller."""
        with self._store.transaction() as database:
            values = (json.dumps(result), *self._key)
            database.execute(f"UPDATE tasks SET result = ? WHERE {_KEY}", values)
        with suppress(OSError):  # Nobody needs the lock of a task that has a result.
            self._lock_path.unlink()

    def release(self) -> None:
        if self._lock:
            self._lock.close()


def _hash(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
