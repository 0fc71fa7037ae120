import itertools
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import httpx2
import pytest

from shp_trace.core.errors import InputError
from shp_trace.receive import spool
from tests.shp_trace.receive.conftest import PROTOBUF, calls, numbers


@contextmanager
def command(folder):
    words = ["-m", "shp_trace", "receive", "--to", folder, "--port", "0", "--grpc-port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, *words], **pipes) as process,
        httpx2.Client(trust_env=False, timeout=60, headers=PROTOBUF) as client,
    ):
        try:
            lines = itertools.takewhile(lambda line: "TOOL_DETAILS" not in line, process.stdout)
            process.printed = "".join(lines)
            url = re.search("ENDPOINT=(.*)", process.printed)[1]
            yield process, lambda body: client.post(f"{url}/v1/traces", content=body).status_code
        finally:
            process.kill()


def test_after_a_kill_all_that_was_acknowledged_counts_once(tmp_path, ask):
    acknowledged = 0
    with command(tmp_path) as (process, post), suppress(httpx2.TransportError):
        for number in itertools.count(1):
            assert post(calls(number)) == 200
            acknowledged = number
            if number == 10:
                threading.Timer(0.005, process.kill).start()
    (path,) = tmp_path.glob("traces-*")
    with path.open("ab") as file:  # A kill seldom falls within a write.
        file.write(len(calls(999)).to_bytes(4) + calls(999)[:40])
    with command(tmp_path) as (process, post):
        assert numbers(tmp_path)[:acknowledged] == list(range(1, acknowledged + 1))
        assert post(calls(acknowledged, 2)) == 200
        process.terminate()
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 0
    assert "never finished" in said
    assert "Wrote 2 spans and 0 log records" in said
    summary = ask("summary", tmp_path)
    assert summary["input_tokens"] == 100 * (acknowledged + 1)


@pytest.mark.skipif(sys.platform != "linux", reason="sets a limit on another process")
def test_a_write_that_stops_midway_leaves_nothing_and_can_be_retried(tmp_path):
    import resource

    with command(tmp_path) as (process, post):
        assert post(calls(1)) == 200
        before = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, before[1]))
        assert post(calls(2, 20)) == 503
        assert numbers(tmp_path) == [1]
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, before)
        assert post(calls(2, 20)) == 200
    assert numbers(tmp_path) == list(range(1, 22))


@pytest.mark.skipif(sys.platform == "win32", reason="the variables are printed for sh")
def test_the_printed_variables_are_all_that_an_sdk_needs(tmp_path, monkeypatch):
    token = "a+token/for=this.test"
    monkeypatch.setenv("SHP_TRACE_RECEIVE_TOKEN", token)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sender = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
provider.get_tracer("test").start_span("chat").end()
"""
    with command(tmp_path) as (process, post):
        script = f'{process.printed}exec "$0" -c "$1"'
        subprocess.run(["sh", "-c", script, sys.executable, sender], check=True, timeout=60)
        assert post(calls(1)) == 401
    assert len(numbers(tmp_path)) == 1
    assert "CLAUDE_CODE_ENABLE_TELEMETRY=1" in process.printed
    assert token not in process.printed


def test_success_waits_for_the_disk(start, monkeypatch):
    receiver, synced = start(), []
    monkeypatch.setattr(os, "fsync", lambda _: synced.append(numbers(receiver.folder)))
    assert receiver.post(calls(1)).status_code == 200
    assert synced[-1] == [1]


def test_ingest_and_archive_read_only_the_files_that_changed(
    start, run, ask, tmp_path, monkeypatch
):
    monkeypatch.setattr(spool, "ROTATE_BYTES", len(calls(1)) * 2)
    receiver, store, archive = start(), tmp_path / "store.duckdb", tmp_path / "archive"
    for batch in ([1, 2, 3], [4, 3, 5]):
        for number in batch:
            receiver.post(calls(number))
        ingested = run("ingest", receiver.folder, "--store", store).stdout
        archived = run("archive", receiver.folder, "--to", archive).stdout
    assert len(list(receiver.folder.glob("traces-*"))) == 3
    for said, kept in ((ingested, store), (archived, archive)):
        assert "1 file held nothing new" in said
        assert ask("summary", kept)["input_tokens"] == 500


def test_a_folder_that_was_cleared_is_filled_again(start):
    receiver = start()
    receiver.post(calls(1))
    shutil.rmtree(receiver.folder)
    assert receiver.post(calls(2)).status_code == 200
    assert numbers(receiver.folder) == [2]


def test_a_folder_has_one_receiver(start):
    start()
    with pytest.raises(InputError, match="Another `receive` writes to"):
        start()
