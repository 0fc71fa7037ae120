"""What keeps files works under Windows' rules, for which these tests stand in."""

import errno
import fcntl
import os
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow.fs
import pytest

from shp_trace.core.errors import InputError
from shp_trace.store import layout
from shp_trace.store.archive import Archive
from shp_trace.store.kinds import is_store
from tests.support.receivers import http_receiver, isolate
from tests.support.streams import Stream, one_call

BUSY = (
    'IO Error: Cannot open file "C:\\audit.duckdb": The process cannot access the file because '
    "it is being used by another process.\r\n"
)
BUSY_IN_GERMAN = (
    'IO Error: Cannot open file "C:\\audit.duckdb": Der Prozess kann nicht auf die Datei '
    "zugreifen.\r\n\nFile is already open in \nC:\\python.exe (PID 7)"
)


def is_open(path):
    for descriptor in range(3, 256):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return True
    return False


@pytest.fixture
def flushed(monkeypatch):
    """Windows flushes only a handle that may write, and renames no file that is open."""
    handles, fsync, replace = [], os.fsync, os.replace

    def strict_fsync(descriptor):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        handles.append(descriptor)
        fsync(descriptor)

    def strict_replace(source, target):
        if is_open(Path(source)) or is_open(Path(target)):
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "fsync", strict_fsync)
    monkeypatch.setattr(os, "replace", strict_replace)
    for name in ("fchmod", "getuid", "geteuid", "sched_getaffinity", "O_DIRECTORY", "O_NOFOLLOW"):
        monkeypatch.delattr(os, name, raising=False)
    return handles


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return one_call(Stream(), 1).write(tmp_path / "e.jsonl")


def test_an_archive_is_flushed_through_handles_that_may_write(run, log, flushed, tmp_path):
    run("archive", log, "--to", "fleet")
    assert len(flushed) == len([p for p in (tmp_path / "fleet").rglob("*") if p.is_file()]) > 0


def test_a_seal_and_a_converted_file_are_replaced_once_closed(run, log, flushed):
    run("keygen", "audit")
    for _ in range(2):
        run("seal", log, "--key", "audit.key")
    run("verify", log, "--key", "audit.pub", "--strict")
    run("convert", log, "-o", "t.json")
    assert len(flushed) == 3


def test_a_store_and_a_checkpoint_are_made_with_no_hard_links(run, ask, log, flushed, monkeypatch):
    def no_links(*_):
        raise OSError(errno.EINVAL, "Incorrect function")

    monkeypatch.setattr(os, "link", no_links)
    run("ingest", log, "--store", "audit.duckdb")
    isolate(monkeypatch)
    with http_receiver() as backend:
        assert ask("export", "audit.duckdb", *backend.flags, "--checkpoint", "c")["delivered"] == 3


def test_a_batchs_file_that_a_reader_may_have_open_is_not_replaced(tmp_path):
    class NoReplacing(pyarrow.fs.LocalFileSystem):
        def move(self, source, target):
            if Path(target).exists():
                raise PermissionError(errno.EACCES, "Access is denied")
            super().move(source, target)

    archive = Archive("fleet", NoReplacing(), tmp_path.as_posix())
    for _ in range(2):
        with archive.writing("traces/a.parquet") as out:
            out.write(b"same")
    assert [path.read_bytes() for path in (tmp_path / "traces").iterdir()] == [b"same"]


class Busy:
    """A connection whose first attempts at attaching find the file in use."""

    def __init__(self, db, message, times):
        self.db, self.message, self.times = db, message, times

    def execute(self, sql, *values):
        if sql.startswith("ATTACH") and self.times:
            self.times -= 1
            raise duckdb.IOException(self.message)
        return self.db.execute(sql, *values)


@pytest.mark.parametrize("message", [BUSY, BUSY_IN_GERMAN])
def test_a_busy_store_is_waited_for(tmp_path, monkeypatch, message):
    path = tmp_path / "audit.duckdb"
    layout.create(path)
    with duckdb.connect() as db:
        assert "format_version" in layout.attach(Busy(db, message, 2), path, write=True)
    monkeypatch.setattr(layout, "_PATIENCE_SEC", 0)
    with duckdb.connect() as db, pytest.raises(InputError, match="in use by another program"):
        layout.attach(Busy(db, message, 9), path, write=True)


def test_a_store_that_cannot_even_be_read_while_it_is_written_is_still_a_store(
    tmp_path, monkeypatch
):
    def denied(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    for name in ("audit.duckdb", "e.jsonl"):
        (tmp_path / name).touch()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", denied)
        assert is_store(str(tmp_path / "audit.duckdb"))
        with pytest.raises(PermissionError):
            is_store(str(tmp_path / "e.jsonl"))
