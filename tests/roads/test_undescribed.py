"""`summary` and most of `spend` leave the schema's `DESCRIPTIONS` unread, and answer the same."""

from dataclasses import replace

import pytest

from shp_trace.analysis.spend import UNDESCRIBED
from shp_trace.cli import asking
from shp_trace.engine.reading import Reading
from tests.roads.history import History
from tests.support.streams import Stream

PERIODS = {"day", "week", "month"}
TRACE = "ab" * 16
COMPARED = ["--since", "2026-04", "--until", "2026-05", "--compare"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    history = History(1, tmp_path_factory.mktemp("undescribed"))
    stream = Stream("2026-04-12T12:00:00")
    tree = stream.tree(project="web", principal="ci", labels='{"team": "a"}', title="Tidy up")
    tree.child(task="t1", definition="d1", description="Look around").call().end()
    tree.child().call().end(outcome=None, reason="ToolIterationLimit")
    tree.refuse(code=None, outcome=None, refused=True, reason="It would pass the fan-out cap.")
    tree.child().call(None, model="mystery", speed="fast").end()
    tree.end()
    for record in stream.records:
        record["traceId"] = TRACE
    stream.write(history.whole / "described.jsonl")
    return [history.whole, "--prices", history.prices, "--format", "json"]


@pytest.mark.parametrize(
    "question",
    [
        ["summary"],
        ["spend", "--by", ",".join(sorted(UNDESCRIBED)), "--as-model", "test-*=gpt-4o"],
        ["spend", "--by", ",".join(sorted(UNDESCRIBED - PERIODS)), *COMPARED, "--no-titles"],
        ["spend", "--by", "token_kind", "--trace", TRACE[:8]],
    ],
    ids=["summary", "as-model", "compare", "trace"],
)
def test_the_answer_is_that_with_descriptions(run, inputs, monkeypatch, question):
    readings = []

    def described(*fields):
        readings.append(Reading(*fields))
        return replace(readings[-1], descriptions=True)

    without = run(*question, *inputs)
    monkeypatch.setattr(asking, "Reading", described)
    assert run(*question, *inputs).output == without.output
    assert ["descriptions" in each.wanted for each in readings] == [False]
