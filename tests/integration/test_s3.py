"""An archive on a real S3-compatible server. `make s3-server` installs one."""

import os
import re
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

import shp_trace
from shp_trace.engine import catalog
from tests.support import s3
from tests.support.streams import Stream, one_call, write_lines
from tests.support.traces import CHAT, USAGE, agent, span, write_trace
from tests.support.transcripts import family

pytestmark = pytest.mark.integration

_INSTALLED = Path(__file__).parents[2] / ".cache" / "seaweedfs" / "bin"
_folders = count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    weed = shutil.which("weed", path=f"{_INSTALLED}{os.pathsep}{os.environ['PATH']}")
    if not weed:
        pytest.skip("SeaweedFS is not installed; `make s3-server` needs micromamba")
    folder = tmp_path_factory.mktemp("s3")
    with (
        s3.seaweedfs(weed, folder) as port,
        s3.relay(port) as relay,
        pytest.MonkeyPatch.context() as patch,
    ):
        s3.environment(patch, relay.url, folder)
        s3.make_bucket(relay.url)
        yield relay


@pytest.fixture
def url(server):
    server.before = lambda method, path: True
    return f"s3://{s3.BUCKET}/agents/{next(_folders)}"


def start(*words, **options):
    return subprocess.Popen([sys.executable, "-m", "shp_trace", *map(str, words)], **options)


def total(url, **options):
    with shp_trace.load(url, **options) as loaded:
        return loaded.query("totals")["total_usd"][0].as_py()


def test_every_question_is_answered_as_from_a_folder(run, ask, url, demo, tmp_path):
    family(tmp_path / "transcripts")
    halves = [
        write_trace(tmp_path / s["spanId"], [s]) for s in span(agent("a") | USAGE, span(CHAT))
    ]
    for to in (url, tmp_path / "local"):
        run("archive", demo / "events.jsonl", halves[0], "--to", to)
        run("archive", tmp_path / "transcripts", halves[1], "--to", to)
    with shp_trace.load(url) as remote, shp_trace.load(tmp_path / "local") as local:
        for name in catalog.folder("questions"):
            assert remote.query(name) == local.query(name), name
        assert remote.audit() == local.audit()
        assert remote.spend("agent,model") == local.spend("agent,model")
    assert run("convert", url).stdout == run("convert", tmp_path / "local").stdout != ""
    run("report", url, "-o", tmp_path / "report.html")
    assert "Added 0 events" in run("archive", tmp_path / "transcripts", "--to", f"{url}/").stdout


def test_a_month_fetches_only_that_months_events(run, server, url, tmp_path):
    for month in (1, 2, 3):
        stream = one_call(Stream(f"2026-0{month}-10T12:00:00"), month)
        run("archive", stream.write(tmp_path / f"{month}.jsonl"), "--to", url)
    asked = []
    server.before = lambda method, path: asked.append(path)
    assert total(url, since="2026-02", until="2026-03") == 2
    assert set(re.findall(r"day=([\d-]+)", " ".join(asked))) == {"2026-02-10"}
    assert not [path for path in asked if "/keys/" in path]


def test_a_writer_that_is_killed_at_any_file_leaves_the_archive_whole(run, server, url, tmp_path):
    run("archive", one_call(Stream(), 1).write(tmp_path / "1.jsonl"), "--to", url)
    path = one_call(Stream("2026-03-10T23:59:58"), 2).write(tmp_path / "2.jsonl")
    # In a day's upload, before the next day's, among the indexes, and as the manifest appears.
    points = [
        r"POST .*/events/.*uploadId|PUT .*day=2026-03-10/\w+\.parquet",
        "PUT .*day=2026-03-11",
    ]
    for point in [*points, "PUT .*/keys/", r"PUT .*/batches/\w+\.json"]:
        writer = start("archive", path, "--to", url)

        def kill_there(method, path, writer=writer, point=point):
            if re.match(point, f"{method} {path}"):
                writer.kill()
                return False
            return True

        server.before = kill_there
        assert writer.wait() == -9, point
        server.before = lambda method, path: True
        assert total(url) == 1
    run("archive", path, "--to", url)
    assert total(url) == 3


def test_readers_see_whole_writes_while_machines_write_at_once(run, url, tmp_path):
    run("archive", one_call(Stream(), 1).write(tmp_path / "1.jsonl"), "--to", url)
    paths = [
        write_lines(tmp_path / f"{usd}.jsonl", one_call(Stream("2026-03-10T23:59:57"), usd).lines())
        for usd in (2, 4)
    ]
    writers, seen = [start("archive", path, "--to", url) for path in paths * 2], set()
    while any(writer.poll() is None for writer in writers):
        with shp_trace.load(url) as loaded:
            [row] = loaded.sql("SELECT count(*) AS n, sum(cost_usd) AS usd FROM events").to_pylist()
        seen.add((row["n"], row["usd"] / 3))  # A call, its child and its tree each state it.
    assert [writer.returncode for writer in writers] == [0] * 4
    assert seen and seen <= {(6, 1), (12, 3), (12, 5), (18, 7)}
    assert total(url) == 7


def test_credentials_may_come_from_a_profile(run, url, tmp_path):
    run("archive", one_call(Stream(), 1).write(tmp_path / "1.jsonl"), "--to", url)
    Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]).write_text(
        f"[fleet]\naws_access_key_id = {s3.KEY}\naws_secret_access_key = {s3.SECRET}\n"
    )
    without_keys = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    assert start("summary", url, env=without_keys | {"AWS_PROFILE": "fleet"}).wait() == 0


def test_what_goes_wrong_is_named_and_no_secret_is_shown(run, url, tmp_path, monkeypatch):
    path = one_call(Stream()).write(tmp_path / "1.jsonl")
    said = [run("summary", url, status=2).stderr]
    assert f"There is no archive at {url}." in said[0]
    in_url = url.replace("://", f"://{s3.KEY}:hush@")
    said.append(run("archive", path, "--to", in_url, status=2).stderr)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    said.append(run("summary", url, status=2).stderr)
    assert all(url in each and "credentials" in each for each in said[1:]), said
    assert "hush" not in "".join(said)
