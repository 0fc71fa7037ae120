"""Streams as they really come."""

import gzip
import json
import os
import random
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

from shp_trace.readers.inputs import find_inputs
from tests.support.agents import write_prices
from tests.support.streams import Stream, one_call, write_lines
from tests.support.transcripts import Thread


def rewritten(change):
    def save(path, lines):
        def one(line):
            try:
                return json.dumps(change(json.loads(line)))
            except ValueError:
                return line

        return [write_lines(path, map(one, lines))]

    return save


def as_bytes(change):
    def save(path, lines):
        path.write_bytes(change("".join(f"{line}\n" for line in lines).encode()))
        return [path]

    return save


def in_another_zone(record):
    moment = datetime.fromisoformat(record["timestamp"]).astimezone(timezone(timedelta(hours=-7)))
    return record | {"timestamp": moment.isoformat()}


def in_two_files(path, lines):
    return [write_lines(path, lines[5:]), write_lines(path.with_name("first"), lines[:5])]


VARIANTS = {
    "bom": as_bytes(lambda text: b"\xef\xbb\xbf" + text),
    "crlf": as_bytes(lambda text: text.replace(b"\n", b"\r\n")),
    "blank lines": as_bytes(lambda text: b"\n" + text.replace(b"\n", b"\n \t\n\n")),
    "no last line end": as_bytes(bytes.rstrip),
    "joined files, each with a bom": as_bytes(lambda t: t.replace(b"\n{", b"\n\xef\xbb\xbf{", 3)),
    "gzip": as_bytes(gzip.compress),
    "zstd": as_bytes(lambda text: pa.compress(text, "zstd", asbytes=True)),
    "reordered keys": rewritten(lambda record: dict(reversed(record.items()))),
    "offset": rewritten(in_another_zone),
    "upper-case ids": rewritten(
        lambda r: r | {k: v.upper() for k, v in r.items() if k[-2:] == "Id"}
    ),
    "unknown fields": rewritten(
        lambda r: r | {"x": [1], "data": r["data"] | {"y": {"costUSD": 9}}}
    ),
    "unknown types": lambda path, lines: [
        write_lines(path, ['{"schemaVersion":1,"type":"new","data":{"costUSD":9}}', *lines])
    ],
    "reordered lines": lambda path, lines: [
        write_lines(path, random.Random(1).sample(lines, len(lines)))
    ],
    "split": in_two_files,
    "twice": lambda path, lines: [
        write_lines(path, lines),
        write_lines(path.with_name("copy"), lines),
    ],
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("number", [2, 4])
def test_every_variant_gives_the_clean_files_answers(ask, shellpilot, tmp_path, number, variant):
    clean, *prices = shellpilot(number)
    inputs = VARIANTS[variant](tmp_path / "log", clean.read_text().splitlines())
    for question in ("summary", "tree"):
        answers = [ask(question, *each, *prices) for each in ([clean], inputs)]
        for row in (*answers[0], *answers[1]) if question == "tree" else ():
            del row["agent_id"], row["parent_id"]  # These number the input's lines.
        assert answers[1] == answers[0]


def test_stdin_is_an_input(ask):
    text = "\n".join(one_call(Stream()).lines())
    assert ask("summary", "-", stdin=text)["total_usd"] == Decimal("0.002")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"schemaVersion":1,"type":"usa', "a torn line"),
        (b'{"type":"usage","data":{"model":"\xe2\x82', "not UTF-8"),
        (b"Traceback (most recent call last):", "not valid JSON"),
        (b"[1, 2]", "not a record"),
        (b"null", "not a record"),
        (b'{"type":"usage","data":[1]}', "not a record"),
        (b'{"schemaVersion":2,"type":"usage","data":{"costUSD":7}}', "schemaVersion is 2"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"type":"x","data":{"a":' + b"[" * 5000 + b"]" * 5000 + b"}}", "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_skipped_counted_and_named(ask, run, tmp_path, line, cause):
    lines = [each.encode() for each in one_call(Stream()).lines()]
    path = tmp_path / "e.jsonl"
    path.write_bytes(b"\n".join([*lines[:2], b"", line, *lines[2:]]))
    summary = ask("summary", path)
    assert (summary["bad_lines"], summary["records"], summary["total_usd"]) == (
        1,
        6,
        Decimal("0.002"),
    )
    assert f"e.jsonl:4: skipped: {cause}" in run("refusals", path).stderr


@pytest.mark.parametrize("cost", [-1, "free", True, float("nan"), float("inf"), 1e30, [1]], ids=str)
def test_a_bad_cost_is_named_and_the_call_is_priced_instead(ask, run, tmp_path, cost):
    stream = Stream()
    stream.tree().child().call().usage["data"]["costUSD"] = cost
    arguments = [stream.write(tmp_path / "e.jsonl"), "--prices", write_prices(tmp_path)]
    summary = ask("summary", *arguments)
    assert (summary["stated_usd"], summary["priced_usd"]) == (0, Decimal("0.002"))
    assert "e.jsonl:4: costUSD is" in run("summary", *arguments).stderr


@pytest.mark.parametrize(("count", "known"), [(1.6, 0), (-5, 0), (True, 0), (10**20, 0), (1e3, 1)])
def test_a_bad_count_makes_the_call_unknown(ask, tmp_path, count, known):
    path = one_call(Stream(), None, promptTokens=count).write(tmp_path / "e.jsonl")
    summary = ask("summary", path, "--prices", write_prices(tmp_path))
    assert (summary["input_tokens"], summary["unknown_calls"]) == (1000 * known, 1 - known)


def test_a_charge_with_no_time_counts_and_a_range_says_that_it_leaves_it_out(run, tmp_path):
    stream = Stream()
    stream.tree().child().call().usage["timestamp"] = "yesterday"
    path = stream.write(tmp_path / "e.jsonl")
    assert "$0.002" in run("summary", path).stdout
    ranged = run("summary", path, "--since", "2026-01")
    assert "1 charge with no time" in ranged.stdout
    assert "e.jsonl:4: the timestamp" in ranged.stderr


def test_a_cut_gzip_file_gives_what_it_holds_and_says_so(ask, run, tmp_path):
    stream = Stream()
    for _ in range(200):
        one_call(stream)
    packed = gzip.compress("\n".join(stream.lines()).encode())
    (tmp_path / "e.gz").write_bytes(packed[: len(packed) // 2])
    assert 80 < ask("summary", tmp_path / "e.gz")["calls"] < 120
    assert "damaged or cut short" in run("summary", tmp_path / "e.gz").stderr


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda lines: "\n".join(lines).encode("utf-16"), "UTF-16"),
        (lambda lines: "\n".join(lines).encode("utf-16-be"), "UTF-16"),
        (
            lambda ls: "".join(json.dumps(json.loads(x), indent=2) for x in ls).encode(),
            "pretty-printed",
        ),
        (lambda lines: f"[{','.join(lines)}]".encode(), "wrapped in an array"),
        (lambda lines: "\r".join(lines).encode(), "carriage return alone"),
        (lambda lines: b"", "It is empty"),
        (lambda lines: b"name,usd\nx,1\n", "not a log"),
        (
            lambda lines: lines[0].replace('"schemaVersion": 1', '"schemaVersion": 2').encode(),
            "is 2",
        ),
    ],
)
def test_input_that_cannot_be_used_names_the_cause(run, tmp_path, save, cause):
    (tmp_path / "e.jsonl").write_bytes(save(one_call(Stream()).lines()))
    assert cause in run("summary", tmp_path / "e.jsonl", status=2).stderr


def test_a_line_past_the_limit_is_refused(run, tmp_path):
    path = write_lines(tmp_path / "e.jsonl", [*one_call(Stream()).lines(), "x" * (64 * 2**20 + 1)])
    assert "e.jsonl:7: this line is over 64 MiB" in run("summary", path, status=2).stderr


@pytest.mark.parametrize("at", [0, 1, 2])
def test_in_another_programs_log_it_is_skipped_and_named(run, tmp_path, at):
    priced = {"model": "claude-sonnet-4-5"}
    lines = list(map(json.dumps, Thread().says("msg_1", **priced).says("msg_2", **priced).lines))
    lines.insert(at, '{"a":"' + "x" * (64 + at) * 2**20)
    write_lines(tmp_path / "e.jsonl", [*lines, "{torn"])
    done = run("summary", tmp_path, "--format=json")
    assert f"e.jsonl:{at + 1}: skipped: this line is over 64 MiB" in done.stderr
    assert f"e.jsonl:{len(lines) + 1}: skipped" in done.stderr
    total = json.loads(done.stdout)
    assert (total["calls"], total["bad_lines"], total["certainty"]) == (2, 2, "at_least")


def test_a_drive_with_no_inodes_loses_no_file(tmp_path, monkeypatch):
    paths = [one_call(Stream()).write(tmp_path / name / "e.jsonl") for name in "ab"]
    stat = os.stat
    monkeypatch.setattr(
        os, "stat", lambda *a, **k: os.stat_result((stat(*a, **k)[0], 0, *stat(*a, **k)[2:]))
    )
    found = find_inputs([str(tmp_path), str(paths[0])])
    assert [source.path for source in found.sources] == list(map(str, paths))


def test_other_files_in_a_folder_get_one_note(run, tmp_path):
    one_call(Stream()).write(tmp_path / "deep" / "e.jsonl")
    (tmp_path / "notes.md").write_text("# Notes\n")
    (tmp_path / "photo.png").write_bytes(random.Random(1).randbytes(9000))
    (tmp_path / "other.jsonl").write_text('{"type": "order", "total": 3}\n')
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    (note,) = run("summary", tmp_path).stderr.splitlines()
    assert note.startswith("Passed over 3 files that are not logs")
