"""Spark runs the same SQL files as DuckDB, and gives the same rows."""

import re
import subprocess
import sys
from operator import methodcaller

import pytest

import shp_trace
from shp_trace.analysis import audit
from shp_trace.analysis.spend import KEYS
from shp_trace.engine import catalog
from shp_trace.report.page import render
from tests.queries.test_checks import POLICY, SCENARIOS, write_scenario
from tests.shp_trace.policy import test_verdicts
from tests.support.agents import PRICES
from tests.support.gateway import until
from tests.support.sessions import working
from tests.support.streams import Stream, write_lines

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("spark")]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, samples, demo):
    """An archive that two processes write at once, each with half of the demo's tree."""
    folder = tmp_path_factory.mktemp("fleet")
    lines = (demo / "events.jsonl").read_text().splitlines()
    write_lines(folder / "0" / "demo.jsonl", lines[:15])
    write_lines(folder / "1" / "demo.jsonl", lines[15:])
    for each in SCENARIOS:
        for guilty in (True, False):
            write_scenario(each.values[2], guilty, folder / str(int(guilty)) / f"{each.id}.jsonl")
    stream = Stream()
    stream.tree(labels={"it's \\": "x"}).child(taskId="t").call(None, model="gemini-2.5-pro")
    stream.write(folder / "0" / "priced.jsonl")
    working(call for call, _ in test_verdicts.CASES).write(folder / "0")
    (folder / "policy.toml").write_text(test_verdicts.POLICY + POLICY.partition("\n")[2])
    inputs = [
        [folder / "0", samples / "shellpilot"],
        [folder / "1", samples / "claude-code", samples / "otlp"],
    ]
    commands = [
        [sys.executable, "-m", "shp_trace", "archive", *i, "--to", folder / "archive"]
        for i in inputs
    ]
    assert [writer.wait() for writer in list(map(subprocess.Popen, commands))] == [0, 0]
    (folder / "prices.toml").write_text(
        PRICES + (samples / "shellpilot" / "prices.toml").read_text()
    )
    return folder


@pytest.fixture(scope="module")
def engines(fleet):
    options = {"prices": fleet / "prices.toml", "tz": "Asia/Kolkata"}
    with (
        shp_trace.load(fleet / "archive", **options) as duck,
        shp_trace.load(fleet / "archive", engine="spark", **options) as spark,
    ):
        yield duck, spark


@pytest.mark.parametrize("name", catalog.folder("questions"))
def test_every_question(engines, name):
    duck, spark = (engine.query(name).to_pylist() for engine in engines)
    assert spark == duck


def test_spend_by_every_key(engines, tmp_path):
    (sheet := tmp_path / "owners.csv").write_text("folder,owner\n*,Platform\n")
    keys = [*KEYS, "label:team", "label:it's \\"]
    duck, spark = (engine.spend(keys, owners=sheet).to_pylist() for engine in engines)
    assert spark == duck != []


@pytest.mark.parametrize(
    "question",
    [
        methodcaller("explain"),
        methodcaller("touched", "read"),
        methodcaller("spend", "model,token_kind", as_model={"test-model": "gemini-2.5-pro"}),
    ],
    ids=["explain", "touched", "as_model"],
)
def test_questions_that_python_puts_together(engines, question):
    duck, spark = map(question, engines)
    plain = [each if isinstance(each, dict) else each.to_pylist() for each in (duck, spark)]
    assert plain[0] and plain[1] == plain[0]


def test_the_executors_are_other_processes(spark):
    # The session may be ready before the second has registered.
    assert until(lambda: spark.sparkContext._jsc.sc().getExecutorIds().size() == 2, seconds=120)


def test_every_check(engines, fleet):
    options = {"max_usd": 1, "policy": fleet / "policy.toml"}
    duck, spark = ([table.to_pylist() for table in engine.audit(**options)] for engine in engines)
    assert spark == duck
    assert [row["check"] for row in spark[1] if not row["findings"]] == []


def test_the_draft_of_a_policy(engines):
    duck, spark = (engine.policy() for engine in engines)
    assert spark == duck


@pytest.mark.parametrize(
    "table", "accesses charges agents trees tool_calls capabilities spans problems".split()
)
def test_every_table(engines, table):
    duck, spark = (sorted(e.sql(f"SELECT * FROM {table}").to_pylist(), key=str) for e in engines)
    assert spark == duck


def test_the_command_line_compares_two_ranges(ask, fleet):
    words = ["spend", fleet / "archive", "--since", "2026-04", "--until", "2026-06", "--compare"]
    assert ask(*words, "--engine", "spark") == ask(*words) != []


def test_a_tree_that_spans_machines(ask, engines, demo):
    alone = ask("tree", demo / "events.jsonl")
    rows = [row for row in engines[1].tree().to_pylist() if row["trace_id"] == alone[0]["trace_id"]]
    assert [row["subtree_usd"] for row in rows] == [row["subtree_usd"] for row in alone]


def test_the_report(engines, monkeypatch):
    # Spark takes a minute to plan a model, and as long for the checks, which have their own test.
    judge, one = audit._judge_each, {"unfinished": catalog.folder("checks")["unfinished"]}
    monkeypatch.setattr(audit, "_judge_each", lambda model, _, *rest: judge(model, one, *rest))
    duck, spark = (render(engine._model, [], "shp-trace report") for engine in engines)
    assert re.findall(r"\$[\d,.]+", spark) == re.findall(r"\$[\d,.]+", duck) != []
