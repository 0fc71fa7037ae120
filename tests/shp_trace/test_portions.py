"""Work in portions of whole traces gives what work on the whole gives."""

import random
from decimal import Decimal

import duckdb
import pytest

from shp_trace import load
from shp_trace.engine import portions
from shp_trace.store import layout
from tests.support.agents import write_prices
from tests.support.streams import Stream, write_lines
from tests.support.transcripts import Thread

POLICY = 'deny = ["Read(/etc/**)"]\n[limits]\nmax_total_usd = 0.003\n'
ACROSS = "broken_chain ceiling changed_definition conflicting_records task_run_twice unusable_input"


def tangled(folder, shuffled):
    """Write logs in which the first traces and the last bear on each other."""
    stream = Stream()
    for n in range(9):
        tree = stream.tree().call(responseId=f"msg_root_{n}")
        named = {"taskId": f"task-{n % 8}", "definitionHash": "ab"[n // 8] * 64}
        child = tree.child(**named).call(None if n % 2 else 0.002, responseId=f"msg_{n}")
        child.tool(resource="/etc/a").call(-1 if n == 4 else 0.002).end()
        tree.end()
    altered = stream.records[3] | {"data": stream.records[3]["data"] | {"costUSD": 0.5}}
    stream.records.append(altered)
    for type in "turn.start", "usage", "final":
        stream.add(type, {}, {"model": "test-model", "promptTokens": 5, "completionTokens": 1})
    if shuffled:
        random.Random(1).shuffle(stream.records)
    lines = stream.lines()
    write_lines(folder / "events.jsonl", [*lines[:40], "torn {", *lines[41:]])
    thread = Thread()
    thread.says("msg_root_1", model="test-model", input_tokens=1000, output=100)
    thread.write(folder / "projects")
    return folder


def answers(run, tmp_path, *inputs):
    (tmp_path / "policy.toml").write_text(POLICY)
    prices, store = write_prices(tmp_path), tmp_path / "store.duckdb"
    found = {}
    for since in None, "2026-03-10T12:01":
        with load(*inputs, prices=prices, since=since) as analysis:
            tables = analysis.audit(max_usd=Decimal("0.001"), policy=tmp_path / "policy.toml")
            found[since] = [table.to_pylist() for table in tables]
    run("ingest", *inputs, "--store", store, "--prices", prices)
    with duckdb.connect(store) as db:
        for name in *layout.MODELLED.values(), "rates":
            found[name] = sorted(map(str, db.sql(f"FROM {name}").fetchall()))
    store.unlink()
    return found


@pytest.fixture
def both_ways(run, tmp_path, monkeypatch):
    def compare(*inputs):
        whole, supplied, supply = answers(run, tmp_path, *inputs), [], portions._supply_events
        monkeypatch.setattr(portions, "_count", lambda model: 3)
        monkeypatch.setattr(
            portions, "_supply_events", lambda *a, **k: supplied.append(supply(*a, **k))
        )
        assert answers(run, tmp_path, *inputs) == whole
        assert len(supplied) >= 9
        return whole

    return compare


@pytest.mark.parametrize("shuffled", [False, True])
def test_findings_and_stored_tables_are_the_same(both_ways, tmp_path, shuffled):
    whole = both_ways(tangled(tmp_path / "logs", shuffled))
    checks = {finding["check"] for finding in whole[None][0]}
    assert checks >= {*ACROSS.split(), "outside_policy", "over_policy_limit"}
    assert whole["duplicates"] and whole["rates"]
    assert not [row for row in whole["agents"] if "claude-code" in row]


def test_so_they_are_for_every_sample_at_once(both_ways, samples):
    assert len(both_ways(samples)["trees"]) > 50


@pytest.mark.parametrize(("limit", "events"), [("2GB", 10**6), ("100MB", 100_000)])
def test_a_portion_goes_by_the_memory_limit(demo, limit, events):
    with load(demo / "events.jsonl", memory_limit=limit) as analysis:
        assert analysis._model.events_per_portion == pytest.approx(events, rel=0.11)
