import json
import shutil
import subprocess
import sys

import pyarrow.fs
import pytest

import shp_trace
from shp_trace.store.archive import Archive
from tests.support.streams import Stream, one_call, write_json_lines, write_lines
from tests.support.traces import CHAT, USAGE, agent, span, write_trace
from tests.support.transcripts import Thread


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "the [fleet's] archive"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_processes_write_at_once_and_a_repeat_adds_nothing(run, ask, logs, archive):
    lines = one_call(one_call(Stream(), 0.1), 0.2).lines()
    parts = [write_lines(logs / "a", lines[:3]), write_lines(logs / "b", lines[3:])]
    commands = [
        [sys.executable, "-m", "shp_trace", "archive", p, "--to", archive] for p in parts * 2
    ]
    assert [writer.wait() for writer in list(map(subprocess.Popen, commands))] == [0] * 4
    assert ask("summary", archive) == ask("summary", logs)
    assert ask("sql", "SELECT count(*) AS n FROM events", archive) == [{"n": 12}]
    before = files_in(archive)
    run("archive", logs, "--to", archive)
    assert files_in(archive) == before


def test_writers_that_met_a_file_at_two_lengths_leave_one_answer(run, ask, logs, archive, tmp_path):
    stream = one_call(one_call(one_call(Stream())))
    lines = [*stream.lines()[:6], "no record", *stream.lines()[6:]]
    run("archive", write_lines(logs / "e.jsonl", lines[:7]), "--to", archive)
    unaware = shutil.copytree(archive, tmp_path / "unaware")
    run("archive", write_lines(logs / "e.jsonl", lines[:13]), "--to", archive)
    run("archive", write_lines(logs / "e.jsonl", lines), "--to", unaware)
    shutil.copytree(unaware, archive, dirs_exist_ok=True)
    charged = "SELECT span_id, usd, certainty FROM charges ORDER BY ALL"
    assert ask("sql", charged, archive) == ask("sql", charged, logs)


def test_a_write_counts_only_once_it_is_whole(run, ask, logs, archive, monkeypatch):
    run("archive", one_call(Stream(), 1).write(logs / "1"), "--to", archive)
    one_call(Stream(), 2).write(logs / "2")
    writing = Archive.writing

    def full_disk(self, path):
        if path.startswith("batches"):
            raise OSError("No space left on device")
        return writing(self, path)

    with monkeypatch.context() as patch:
        patch.setattr(Archive, "writing", full_disk)
        run("archive", logs, "--to", archive, status=2)
    assert ask("summary", archive)["total_usd"] == 1
    run("archive", logs, "--to", archive)
    assert ask("summary", archive)["total_usd"] == 3
    assert len(list(archive.glob("events/*/*"))) == 2


def test_a_range_reads_only_the_days_of_its_trees_and_reads_those_whole(run, ask, logs, archive):
    stream = one_call(Stream("2026-01-05T10:00:00"), 0.01)
    one_call(stream.at("2026-02-10T10:00:00"), 0.02)
    one_call(stream.at("2026-02-28T23:59:58"), 0.04, tree={"project": "p"})
    run("archive", stream.write(logs / "e.jsonl"), "--to", archive)
    next(archive.glob("events/day=2026-01-05/*")).write_text("This would fail if it were read.")
    march = [archive, "--since", "2026-03", "--until", "2026-04"]
    assert [(r["project"], float(r["usd"])) for r in ask("spend", *march, "--by", "project")] == [
        ("p", 0.04)
    ]
    assert [float(row["previous_usd"]) for row in ask("spend", *march, "--compare")] == [0.02]
    assert ask("audit", *march) == []
    assert ask("summary", archive, "--since", "2027-01")["records"] == 0
    run("summary", archive, status=2)


def totals(source, column, **options):
    with shp_trace.load(source, **options) as loaded:
        return loaded.query("totals")[column][0].as_py()


@pytest.mark.parametrize("indexed", [True, False])
def test_a_call_in_two_sources_either_side_of_a_months_end_is_in_one_month(
    run, logs, archive, indexed
):
    ledger = one_call(Stream("2026-04-30T23:59:50"), responseId="msg_shared")
    run("archive", ledger.write(logs / "e.jsonl"), "--to", archive)
    run("archive", Thread().says("msg_shared").says("m2").write(logs), "--to", archive)
    for path in [] if indexed else list(archive.glob("batches/*")):
        manifest = json.loads(path.read_text())
        del manifest["keys"]  # As the first release wrote it.
        write_json_lines(path, [manifest])
    assert totals(archive, "calls", until="2026-05") == 1
    assert totals(archive, "calls", since="2026-05") == 1


def test_a_span_with_no_id_is_found_two_minutes_from_its_transcript(run, logs, archive):
    thread, spans = Thread().says("msg_1", model="test-model"), span(agent("a"), span(CHAT))
    for line in thread.lines:
        line["timestamp"] = "2026-04-30T23:58:30Z"
    may_ns = 1_777_593_600 * 10**9
    for each in spans:
        each |= {"startTimeUnixNano": str(may_ns), "endTimeUnixNano": str(may_ns + 20 * 10**9)}
    for path in thread.write(logs), write_trace(logs / "t.json", spans):
        run("archive", path, "--to", archive)
        run("ingest", path, "--store", logs.parent / "store")
    months = totals(archive, "calls", until="2026-05"), totals(archive, "calls", since="2026-05")
    assert (sum(months), totals(logs.parent / "store", "calls")) == (1, 1)


def test_a_trace_whose_spans_come_in_two_writes_is_read_as_one(run, logs, archive):
    for each in span(agent("a") | USAGE, span(CHAT)):
        run("archive", write_trace(logs / each["spanId"], [each]), "--to", archive)
    assert totals(archive, "input_tokens") == 1000


def test_a_url_goes_through_pyarrows_filesystem(run, ask, logs, tmp_path, monkeypatch):
    path = one_call(Stream(), 1).write(logs / "e.jsonl")
    run("archive", path, "--to", (tmp_path / "local").as_uri())
    assert ask("summary", tmp_path / "local")["total_usd"] == 1
    remote = pyarrow.fs.SubTreeFileSystem(str(tmp_path), pyarrow.fs.LocalFileSystem())
    monkeypatch.setattr(Archive, "at", lambda name: Archive(name, remote, "bucket/x"))
    run("archive", path, "--to", "mock://bucket/x")
    assert ask("summary", "mock://bucket/x")["total_usd"] == 1


def test_a_folder_in_use_and_a_newer_format_are_refused(run, logs, archive):
    one_call(Stream()).write(logs / "e.jsonl")
    assert "holds other files" in run("archive", logs, "--to", logs, status=2).stderr
    assert "Spark reads an archive" in run("summary", logs, "--engine", "spark", status=2).stderr
    run("archive", logs, "--to", archive)
    (archive / "_archive.json").write_text('{"format_version": 2}')
    assert "Upgrade shp-trace" in run("summary", archive, status=2).stderr
