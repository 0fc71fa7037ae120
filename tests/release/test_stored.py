"""What users stored with a release opens whole, and gives the answers that it gave then."""

import json
from pathlib import Path

import pytest

from dispatcher import Tree
from tests.release import observe
from tests.release.pinned import changed_answers, differences, point_checkpoint_at
from tests.support.agents import call_model
from tests.support.otlp import total
from tests.support.receivers import http_receiver, isolate
from tests.support.traces import CHAT, span, write_trace

pytestmark = pytest.mark.usefixtures("released")


@pytest.mark.parametrize("road", observe.ROADS)
def test_rows_columns_and_types_are_the_releases(release, pinned, road):
    rows, types = observe.answers(road, release.asked)
    assert changed_answers(pinned, rows) == []
    for name, columns in pinned["types"].items():
        assert columns.items() <= types[name].items(), name


@pytest.mark.parametrize("road", observe.ROADS)
def test_span_ids_are_the_releases(pinned, road):
    assert observe.span_ids(road) == pinned["span_ids"]


@pytest.mark.parametrize(
    ("release", "name"),
    [(release, name) for release, asked in observe.ASKED.items() for name in asked.commands],
    indirect=["release"],
)
def test_json_keeps_its_keys_and_values(release, pinned, name):
    old, new = pinned["printed"][name], observe.printed(release.asked.commands[name].split())
    if name in ("audit", "policy"):
        known = {row["check"] for row in pinned["rows"]["coverage"] + old}
        new = [row for row in new if row["check"] in known]
    assert differences(old, new) == []


def test_the_seal_still_catches_an_edit(release, run):
    path = Path(observe.STREAM)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    assert "NOT VERIFIED" in run(*release.asked.commands["verify"].split(), status=1).stdout


def test_a_finished_task_is_replayed(pinned):
    task = {"invoker": call_model, "metered": True, "task_id": "t-1", "durable_task": True}
    with Tree("tasks", prices=observe.PRICES, state="tasks.db", parent_id="host") as tree:
        result = tree.dispatch("helper.agent.md", "Go.", **task)
    old, new = pinned["result"], json.loads(json.dumps(result.to_dict(), default=str))
    assert (result.outcome, result.answer, tree.total_usd) == ("replayed", "done", 0)
    assert result.replay_of == old["evidence"]["replay_of"]
    for key, value in old.items():
        assert not isinstance(value, dict) or value.keys() <= new[key].keys()
    assert old.keys() <= new.keys()


def test_the_checkpoint_knows_what_was_sent_and_what_was_open(pinned, monkeypatch):
    isolate(monkeypatch)
    with http_receiver() as backend:
        point_checkpoint_at(backend.url)
        flags = [*backend.flags, "--checkpoint", "checkpoint.db", "--prices", observe.PRICES]
        expected = pinned["export"] | {
            "delivered": 0,
            "already_sent": pinned["export"]["delivered"],
        }
        assert differences(expected, observe.printed(["export", "logs", *flags])) == []
        # The file with the tree's start is gone, so only the checkpoint has those records.
        Path("open.rest").rename("rest.jsonl")
        waiting = observe.printed(["export", "rest.jsonl", *flags])["waiting"]
    assert waiting == pinned["export"]["waiting"] - 2  # The tree and its child.
    names = sorted(span.name for span in backend.spans)
    assert names == ["chat test-model", "invoke_agent builder", "invoke_workflow nightly"]
    assert total(backend.spans, "gen_ai.usage.input_tokens") == 1000


@pytest.mark.parametrize("release", ["v2"], indirect=True)
def test_the_checkpoint_knows_another_copy_of_a_call_that_was_sent(monkeypatch):
    isolate(monkeypatch)
    write_trace(Path("copy.json"), span(CHAT | {"gen_ai.response.id": "resp_" + "0" * 24}))
    with http_receiver() as backend:
        point_checkpoint_at(backend.url)
        observe.command("export", "copy.json", *backend.flags, "--checkpoint", "checkpoint.db")
    assert total(backend.spans, "gen_ai.usage.input_tokens") == 0
