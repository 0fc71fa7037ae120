"""Appends records to a stream, numbered and chained, beside other threads and processes."""

from __future__ import annotations

import codecs
import os
import stat
import sys
import threading
import time
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from hashlib import sha256
from io import FileIO
from pathlib import Path
from typing import Any

import msgspec
from filelock import lock_descriptor, unlock_descriptor

from shp_trace.core.errors import ShpTraceError
from shp_trace.core.money import digits
from shp_trace.core.schema import SCHEMA_VERSION

LOCK_TIMEOUT_SEC = 30
MAX_TAIL_BYTES = 64 * 2**20  # How far back we look for the last record.

# A Windows lock keeps readers out, and an open file cannot be rotated there. So on Windows we lock
# a file beside the stream, and keep the stream open only while we write.
_LOCK_BESIDE = sys.platform == "win32"
_encode = msgspec.json.Encoder().encode


class StreamError(ShpTraceError):
    """The stream cannot be written."""


class _Numbered(msgspec.Struct):
    sequence: int


def timestamp(time_ns: int) -> str:
    """Write a time as a record does: in UTC, with seven fraction digits."""
    seconds, rest = divmod(time_ns, 10**9)
    return f"{_whole_seconds(seconds)}.{rest // 100:07}Z"


@lru_cache(maxsize=16)
def _whole_seconds(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


class StreamWriter:
    """Writes to the file at `path`, whichever file that is at the time. It makes the folder."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._name = str(self.path)
        self._threads = threading.Lock()
        self._file: FileIO | None = None
        self._identity = (0, 0, 0)
        self._size = -1  # Where our last write ended; any other size means reading the tail again.
        self._sequence, self._prev = 0, ""

    def append(self, record: Mapping[str, Any]) -> None:
        """Write one line, adding `schemaVersion`, `sequence` and `prev`, or raise `StreamError`."""
        data = {
            name: msgspec.Raw(digits(value)) if type(value) is Decimal else value
            for name, value in record["data"].items()
        }
        line = {"schemaVersion": SCHEMA_VERSION, "sequence": 0, **record, "data": data}
        with self._threads:
            try:
                self._append(line)
            except OSError as error:
                self._close()
                cause = error.strerror or error
                raise StreamError(f"Cannot write the stream {self.path}: {cause}.") from error

    def close(self) -> None:
        """Let go of the file. Another append opens it again."""
        with self._threads:
            self._close()

    def _close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._size = None, -1

    def _append(self, line: dict[str, Any]) -> None:
        if _LOCK_BESIDE:
            with self._open(".lock") as beside:
                _lock(beside)
                try:
                    with self._open() as file:
                        self._write(file, os.fstat(file.fileno()), line)
                finally:
                    self._size = -1
                    unlock_descriptor(beside.fileno())
            return
        while True:
            if self._file is None:
                self._file = self._open()
                self._identity = _identity(os.fstat(self._file.fileno()))
            _lock(self._file)
            try:
                if status := self._status_if_current():
                    self._write(self._file, status, line)
                    return
            finally:
                unlock_descriptor(self._file.fileno())
            self._close()

    def _open(self, suffix: str = "") -> FileIO:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return FileIO(self._name + suffix, "a+")

    def _status_if_current(self) -> os.stat_result | None:
        """Give None after a rotation, or a fork, which would share our lock with the parent."""
        try:
            status = os.stat(self._name)  # noqa: PTH116 - twice as fast, on every append.
        except FileNotFoundError:
            return None
        return status if _identity(status) == self._identity else None

    def _write(self, file: FileIO, status: os.stat_result, line: dict[str, Any]) -> None:
        mend = b""
        if status.st_size != self._size and stat.S_ISREG(status.st_mode):
            self._sequence, self._prev, torn = _read_tail(file, status.st_size)
            mend = b"\n" * torn
        line["sequence"], line["prev"] = self._sequence + 1, self._prev
        encoded = _encode(line)
        rest = whole = mend + encoded + b"\n"
        self._size = -1
        while rest:
            rest = rest[file.write(rest) :]
        self._sequence, self._prev = line["sequence"], sha256(encoded).hexdigest()
        self._size = status.st_size + len(whole)


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_dev, status.st_ino, os.getpid()


def _lock(file: FileIO) -> None:
    give_up = time.monotonic() + LOCK_TIMEOUT_SEC
    while not lock_descriptor(file.fileno(), blocking=False):
        if time.monotonic() > give_up:
            raise TimeoutError(f"another process has kept it locked for {LOCK_TIMEOUT_SEC} s")
        time.sleep(0.001)


def _read_tail(file: FileIO, size: int) -> tuple[int, str, bool]:
    """Give the last sequence, the hash of the last line that is not blank, and if it is torn."""
    length = 4096
    while length <= MAX_TAIL_BYTES:
        start = file.seek(max(size - length, 0))
        tail = file.readall().removeprefix(codecs.BOM_UTF8)
        whole_lines = tail.split(b"\n")[1 if start else 0 :]
        lines = [line.removesuffix(b"\r") for line in whole_lines if line.strip()]
        sequence = next(filter(None, map(_sequence, reversed(lines))), 0)
        only_torn_lines = not start and all(line.startswith(b"{") for line in lines)
        if sequence or only_torn_lines:
            prev = sha256(lines[-1]).hexdigest() if lines else ""
            return sequence, prev, tail[-1:] not in (b"", b"\n")
        if not start:
            break
        length *= 4
    raise OSError("the file holds something other than plain UTF-8 JSONL records")


def _sequence(line: bytes) -> int:
    try:
        return msgspec.json.decode(line, type=_Numbered).sequence
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return 0
