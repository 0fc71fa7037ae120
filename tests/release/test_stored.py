"""What users stored with the release opens whole, and gives the answers that it gave then."""

import json
from pathlib import Path

import pytest

from dispatcher import Tree
from tests.release import observe
from tests.release.pinned import PINNED, changed_answers, differences, point_checkpoint_at
from tests.support.agents import call_model
from tests.support.otlp import total
from tests.support.receivers import http_receiver, isolate

pytestmark = pytest.mark.usefixtures("released")


@pytest.mark.parametrize("road", observe.ROADS)
def test_rows_columns_and_types_are_the_releases(road):
    rows, types = observe.answers(road)
    assert changed_answers(rows) == []
    for name, columns in PINNED["types"].items():
        assert columns.items() <= types[name].items(), name


@pytest.mark.parametrize("road", observe.ROADS)
def test_span_ids_are_the_releases(road):
    assert observe.span_ids(road) == PINNED["span_ids"]


@pytest.mark.parametrize("name", observe.COMMANDS)
def test_json_keeps_its_keys_and_values(name):
    old, new = PINNED["printed"][name], observe.printed(observe.COMMANDS[name])
    if name == "audit":
        known = {row["check"] for row in PINNED["rows"]["coverage"]}
        new = [row for row in new if row["check"] in known]
    assert differences(old, new) == []


def test_the_seal_still_catches_an_edit(run):
    path = Path(observe.STREAM)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    assert "NOT VERIFIED" in run(*observe.COMMANDS["verify"], status=1).stdout


def test_a_finished_task_is_replayed():
    task = {"invoker": call_model, "metered": True, "task_id": "t-1", "durable_task": True}
    with Tree("tasks", prices=observe.PRICES, state="tasks.db", parent_id="host") as tree:
        result = tree.dispatch("helper.agent.md", "Go.", **task)
    old, new = PINNED["result"], json.loads(json.dumps(result.to_dict(), default=str))
    assert (result.outcome, result.answer, tree.total_usd) == ("replayed", "done", 0)
    assert result.replay_of == old["evidence"]["replay_of"]
    for key, value in old.items():
        assert not isinstance(value, dict) or value.keys() <= new[key].keys()
    assert old.keys() <= new.keys()


def test_the_checkpoint_knows_what_was_sent_and_what_was_open(monkeypatch):
    isolate(monkeypatch)
    with http_receiver() as backend:
        point_checkpoint_at(backend.url)
        flags = [*backend.flags, "--checkpoint", "checkpoint.db", "--prices", observe.PRICES]
        expected = PINNED["export"] | {
            "delivered": 0,
            "already_sent": PINNED["export"]["delivered"],
        }
        assert differences(expected, observe.printed(["export", "logs", *flags])) == []
        # The file with the tree's start is gone, so only the checkpoint has those records.
        Path("open.rest").rename("rest.jsonl")
        assert observe.printed(["export", "rest.jsonl", *flags])["waiting"] == 0
    names = sorted(span.name for span in backend.spans)
    assert names == ["chat test-model", "invoke_agent builder", "invoke_workflow nightly"]
    assert total(backend.spans, "gen_ai.usage.input_tokens") == 1000
