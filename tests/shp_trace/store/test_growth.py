"""A store and an archive each answer as the logs would, however those arrived."""

import copy
import gzip
from decimal import Decimal

import pytest

from tests.support.streams import Stream, one_call, write_lines
from tests.support.traces import CHAT, TOOL, USAGE, agent, span, write_trace
from tests.support.transcripts import Thread, family


@pytest.fixture(params=["store", "archive"])
def kept(request, tmp_path):
    return tmp_path / request.param


@pytest.fixture
def keep(run, kept, logs, prices):
    words = (
        ["ingest", "--prices", prices, "--store"] if kept.name == "store" else ["archive", "--to"]
    )
    return lambda *more: run(*words, kept, logs, *more).stdout


@pytest.fixture
def answers(ask, prices):
    def of(source):
        agents = (
            "SELECT span_id, agent, depth, outcome, own_usd, subtree_usd FROM agents ORDER BY ALL"
        )
        return ask("summary", source, "--prices", prices), ask(
            "sql", agents, source, "--prices", prices
        )

    return of


def test_a_file_that_grows_by_any_bytes_is_read_from_where_it_was_left(
    keep, answers, run, kept, logs
):
    text = one_call(one_call(Stream(), None), 0.5).write(logs / "e.jsonl").read_bytes()
    first_line = text.index(b"\n")
    for size in (first_line, first_line + 40, len(text) // 2, len(text) - 1, len(text)):
        (logs / "e.jsonl").write_bytes(text[:size])
        keep()
        assert answers(kept) == answers(logs)
    assert "broken_chain" not in run("audit", kept, "--format", "csv", status=1).stdout


def test_a_file_that_was_met_within_its_first_line_leaves_no_doubt(keep, answers, kept, logs):
    one_call(Stream()).write(logs / "whole.jsonl")
    paths = [one_call(Stream()).write(logs / "e.jsonl"), write_trace(logs / "t.json", span(CHAT))]
    texts = {path: path.read_bytes() for path in paths}
    for size in (250, None):
        for path, text in texts.items():
            path.write_bytes(text[:size])
        assert ("3 files" if size else "2 files") in keep()
    assert answers(kept) == answers(logs)
    assert answers(kept)[0]["bad_lines"] == 0


def test_the_doubt_of_lost_spans_ends_when_they_arrive(keep, answers, kept, logs):
    top, call, tool, child, *rest = span(
        agent("a"), span(CHAT), span(TOOL, span(agent("b"), span(CHAT)))
    )
    for way, part in {"at_least": [call, child, *rest], "exact": [top, tool]}.items():
        write_trace(logs / f"{way}.json", part)
        keep()
        assert answers(kept) == answers(logs)
        assert answers(kept)[0]["certainty"] == way


def test_a_bad_line_casts_its_doubt_on_earlier_and_later_trees(keep, ask, kept, logs):
    def add(text):
        with (logs / "e.jsonl").open("a") as file:
            file.write(text)
        keep()
        return [row["certainty"] for row in ask("sql", "SELECT certainty FROM charges", kept)]

    tree = "".join(f"{line}\n" for line in one_call(Stream()).lines())
    assert add(tree) == ["exact"]
    assert add("no record\n") == ["at_least"]
    assert add("".join(f"{line}\n" for line in one_call(Stream()).lines())) == ["at_least"] * 2


def test_records_with_no_ids_find_their_turn_across_writes(keep, answers, kept, logs):
    stream = Stream()
    stream.add("turn.start", {}, {"model": "test-model"})
    stream.add("usage", {}, {"iteration": 1, "promptTokens": 1000, "completionTokens": 100})
    stream.add("final", {}, {"iterations": 1, "costUSD": 0.5})
    for count in (2, 3):
        write_lines(logs / "e.jsonl", stream.lines()[:count])
        keep()
    assert answers(kept) == answers(logs)
    assert answers(kept)[0]["total_usd"] == Decimal("0.5")


def test_only_what_is_new_is_added(keep, ask, kept, logs):
    stream = one_call(Stream())
    path = stream.write(logs / "e.jsonl")
    assert "Added 6 events from 1 file" in keep()
    assert "Added 0 events from 0 files" in keep()
    one_call(stream).write(path)
    assert "Added 6 events" in keep()
    (logs / "e.jsonl.1.gz").write_bytes(gzip.compress(path.read_bytes()))
    one_call(Stream()).write(path)
    assert "Added 6 events from 1 file" in keep()
    assert ask("sql", "SELECT count(*) AS n, max(line) AS last FROM events", kept) == [
        {"n": 18, "last": 12}
    ]


def test_a_tree_whose_parts_come_in_reverse_is_whole(keep, answers, kept, logs):
    lines = one_call(Stream()).lines()
    for name, part in (("late", lines[3:]), ("early", lines[:3]), ("copy", lines[1:])):
        write_lines(logs / name, part)
        keep()
        assert answers(kept) == answers(logs)


def test_transcripts_may_grow_fork_and_be_pruned(keep, answers, kept, logs):
    main, paths = family(logs)
    main.says("m5", output=1, stop=None).write(logs)
    keep()
    main.says("m5").write(logs)
    keep()
    fork = Thread(session="fork")
    fork.lines = [line | {"sessionId": "fork"} for line in copy.deepcopy(main.lines)]
    fork.says("m6").write(logs)
    keep()
    expected = answers(logs)
    assert expected[0]["total_usd"] == Decimal("0.012")
    assert answers(kept) == expected
    for path in paths:
        path.unlink()
    fork.says("m7").write(logs)
    keep()
    assert answers(kept)[0]["total_usd"] == Decimal("0.014")


def test_a_trace_file_that_grows_is_counted_once(keep, answers, kept, logs):
    parent, child = span(agent("a") | USAGE, span(CHAT))
    path = write_trace(logs / "t.json", [parent])
    keep()
    path.write_text(path.read_text() + write_trace(logs.parent / "more", [child]).read_text())
    keep()
    assert answers(kept) == answers(logs)


def test_labels_go_to_trees_that_have_none(keep, ask, kept, logs):
    one_call(one_call(Stream(), 1), 2, tree={"labels": {"team": "own"}}).write(logs / "e.jsonl")
    keep("--label", "team=given", "--label", "project=p")
    rows = ask("spend", kept, "--by", "label:team,project")
    assert [(r["label:team"], r["project"], r["usd"]) for r in rows] == [
        ("own", "p", 2),
        ("given", "p", 1),
    ]


def test_it_is_read_alone(keep, run, kept, logs):
    one_call(Stream()).write(logs / "e.jsonl")
    keep()
    assert "read on its own" in run("summary", kept, logs, status=2).stderr


def test_a_file_that_cannot_be_read_is_a_doubt_until_it_is_read(keep, ask, run, kept, logs):
    def total(*words):
        said = ask("summary", kept, *words)
        return said["total_usd"], said["certainty"], said["bad_lines"]

    one_call(Stream(), 1).write(logs / "a.jsonl")
    keep()
    text = one_call(Stream(), 2).write(path := logs / "b.jsonl").read_text()
    path.write_text(text, "utf-16")
    keep(), keep()
    assert total() == total("--source", "stream") == (1, "at_least", 1)
    assert "b.jsonl:1: skipped: this log is saved as UTF-16" in run("summary", kept).stderr
    assert "No otlp log" in run("summary", kept, "--source", "otlp", status=2).stderr
    path.write_text(text)
    keep()
    assert total() == (3, "exact", 0)
    path.write_text(text, "utf-16")
    keep(), path.unlink(), keep()
    assert total() == (3, "at_least", 1)
    keep("--reread")
    assert total() == (3, "exact", 0)
