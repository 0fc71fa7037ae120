"""Appends requests to files as the Collector's file exporter does, each after its length."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from filelock import FileLock, Timeout

from shp_trace.core.errors import InputError

# `ingest` reads a file again when it has grown, so this is the most that it repeats.
ROTATE_BYTES = 8 * 2**20


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Keep a second receiver out, which would take a write under way for a torn one."""
    lock = FileLock(folder / ".receive.lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _sync_folder(folder.resolve().parent)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another `receive` writes to {folder}. Give each its own.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


class Spool:
    """One signal's files in a folder. Only the last of them ever changes."""

    def __init__(self, folder: Path, signal: str) -> None:
        self._folder, self._signal = folder, signal
        self._lock = threading.Lock()
        self._file: FileIO | None = None
        self._size = 0
        name = re.compile(rf"{signal}-(\d+)-\d{{8}}T\d{{6}}Z\.binpb")
        found = [(int(m[1]), path) for path in folder.iterdir() if (m := name.fullmatch(path.name))]
        self._number = max(found)[0] if found else 0
        self._last = max(found)[1] if found else None

    def mend(self) -> str | None:
        """Cut off what a killed receiver had half written, and so never acknowledged."""
        if not self._last:
            return None
        size, whole = self._last.stat().st_size, 0
        with self._last.open("rb") as file:
            while (length := int.from_bytes(file.read(4), "big")) and whole + 4 + length <= size:
                whole = file.seek(whole + 4 + length)
        if whole == size:
            return None
        os.truncate(self._last, whole)
        return f"{self._last}: cut off {size - whole:,} bytes of a request that was never finished."

    def append(self, message: bytes) -> None:
        """Return once the message is on disk, or raise OSError and leave none of it."""
        frame = len(message).to_bytes(4, "big") + message
        with self._lock:
            file = self._current()
            try:
                left = memoryview(frame)
                while left:
                    left = left[file.write(left) :]
                os.fsync(file.fileno())
            except OSError:
                self._take_back(file)
                raise
            self._size += len(frame)

    def close(self) -> None:
        with self._lock:
            self._close()

    def _close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _take_back(self, file: FileIO) -> None:
        try:
            file.truncate(self._size)
        except OSError:
            self._close()  # Nothing may follow a torn request.

    def _current(self) -> FileIO:
        if self._file and self._size < ROTATE_BYTES:
            with suppress(FileNotFoundError):  # Somebody may have cleared the folder.
                if os.path.samestat(os.fstat(self._file.fileno()), Path(self._file.name).stat()):
                    return self._file
        self._close()
        self._number += 1
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder / f"{self._signal}-{self._number:06}-{stamp}.binpb"
        path.touch(exist_ok=False)
        _sync_folder(self._folder)
        self._file, self._size = FileIO(str(path), "a"), 0
        return self._file


def _sync_folder(folder: Path) -> None:
    """A new file outlives a power cut only once its name is on disk too."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
