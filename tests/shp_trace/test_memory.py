"""Work under `--memory-limit`."""

import os

import msgspec
import pytest

from benchmarks.generate import Trees, whole_trees, write
from shp_trace import load


@pytest.mark.parametrize(("limit", "threads"), [("100MB", 1), ("2GB", 8), ("1.5 tib", 64)])
def test_a_large_machine_uses_only_the_threads_that_fit(ask, demo, monkeypatch, limit, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    sql = "SELECT current_setting('threads') AS threads"
    assert ask("sql", sql, demo / "events.jsonl", "--memory-limit", limit) == [{"threads": threads}]


def test_a_join_hint_holds_for_its_own_query_only(demo):
    sql = "SELECT current_setting('disabled_optimizers') AS off"
    with load(demo / "events.jsonl") as analysis:
        asked = analysis.sql(f"{sql} /* hash the right side */")["off"].to_pylist()
        assert asked == ["build_side_probe_side"]
        assert analysis.sql(sql)["off"].to_pylist() == [""]


def span_hashes(path):
    """Where one request ends and the next begins depends on the engine's batches."""
    with path.open("rb") as requests:
        for request in requests:
            (resource,) = parts(request, "resourceSpans")
            (scope,) = parts(resource, "scopeSpans")
            yield from (hash(bytes(span)) for span in parts(scope, "spans"))


def parts(text, key):
    """Give the items of an object's list undecoded. Decoding them would take most of the test."""
    fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    return msgspec.json.decode(fields[key], type=list[msgspec.Raw])


@pytest.mark.integration
def test_input_larger_than_the_limit_gives_the_same_answers(run, tmp_path):
    events = tmp_path / "events.jsonl"
    write(events, whole_trees(Trees(1), 600_000))
    assert events.stat().st_size > 300 * 10**6

    def answers(*limit):
        run("convert", events, "-o", tmp_path / "trace.json", *limit)
        printed = [run(command, events, *limit).stdout for command in ("spend", "audit")]
        return printed, list(span_hashes(tmp_path / "trace.json"))

    assert answers("--memory-limit", "300MB") == answers()
