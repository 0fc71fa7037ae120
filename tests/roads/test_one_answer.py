"""Every road gives the same totals, in any order of files and however they are split over runs.

ROAD_SEEDS=10:60 tries those seeds in place of the usual two.
"""

import os
from collections import Counter
from decimal import Decimal

import pytest
from click.testing import CliRunner

import shp_trace
from shp_trace.cli.main import cli
from shp_trace.readers.registry import READERS
from tests.roads.history import MONTHS, History
from tests.roads.writers import WRITERS
from tests.support.otlp import total
from tests.support.receivers import http_receiver, isolate

SEEDS = range(*map(int, os.environ.get("ROAD_SEEDS", "0:2").split(":")))


def run(*words):
    result = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module", params=SEEDS)
def history(request, tmp_path_factory):
    made = History(request.param, tmp_path_factory.mktemp(f"seed-{request.param}-"))
    priced = ["--prices", made.prices]
    with pytest.MonkeyPatch.context() as patch, http_receiver() as backend:
        isolate(patch)
        for names in made.runs():
            run("ingest", *names, "--store", made.folder / "store", *priced)
            run("archive", *names, "--to", made.folder / "archive")
            run("export", *names, *backend.flags, "--checkpoint", made.folder / "sent", *priced)
    made.backend = backend
    return made


def answers(history, *inputs, **scope):
    with shp_trace.load(*inputs, prices=history.prices, **scope) as loaded:
        totals = loaded.query("totals").to_pylist()[0]
        advice = loaded.query("doubted").drop_columns("first_file").to_pylist()
        return totals, loaded.spend("month").to_pylist(), advice


@pytest.fixture(scope="module")
def from_files(history):
    return answers(history, history.whole)


def test_every_reader_has_a_writer():
    assert set(WRITERS.values()) == READERS.keys(), "Add one to tests/roads/writers.py."


def test_the_files_count_each_call_once(history, from_files):
    totals = from_files[0]
    assert totals["total_usd"] == Decimal(sum(call.micro_usd for call in history.calls)) / 10**6
    assert totals["input_tokens"] == sum(call.input_tokens for call in history.calls)
    assert totals["output_tokens"] == sum(call.output_tokens for call in history.calls)
    assert totals["unknown_calls"] == (0 if history.is_clean else 1)
    assert totals["certainty"] == ("exact" if history.is_clean else "at_least")


def test_the_order_of_files_does_not_matter(history, from_files):
    assert answers(history, *history.shuffled(history.whole)) == from_files


@pytest.mark.parametrize("kept", ["store", "archive"])
def test_what_was_kept_over_several_runs_agrees(history, from_files, kept):
    assert answers(history, history.folder / kept) == from_files


@pytest.mark.integration
@pytest.mark.usefixtures("spark")
@pytest.mark.parametrize("history", SEEDS[-1:], indirect=True)
def test_spark_agrees(history, from_files):
    assert answers(history, history.folder / "archive", engine="spark") == from_files


def test_an_archives_months_are_those_of_the_whole(history, from_files):
    for since, until, row in zip(MONTHS, [*MONTHS[1:], None], from_files[1], strict=True):
        assert answers(history, history.folder / "archive", since=since, until=until)[1] == [
            row | {"share": 1} if "share" in row else row
        ]


def test_converted_traces_agree_alone_and_beside_their_source(history, from_files):
    path = history.folder / history.rng.choice(["converted.json", "converted.pb"])
    run("convert", *history.shuffled(history.whole), "-o", path, "--prices", history.prices)
    assert answers(history, path) == from_files
    assert answers(history, path, history.whole) == from_files


def test_a_backend_that_was_sent_each_run_agrees(history, from_files):
    totals, spans = from_files[0], history.backend.spans
    assert max(Counter((span.trace_id, span.span_id) for span in spans).values()) == 1
    for kind in ("input_tokens", "output_tokens"):
        assert total(spans, f"gen_ai.usage.{kind}") == totals[kind]
    assert total(spans, "shp.cost.usd") == float(totals["total_usd"])
    # A line that one run found half written casts no lasting doubt.
    assert not (history.is_clean and total(spans, "shp.usage.unused_lines"))
