"""A stream of ours is edited and its chain rebuilt. A check finds that, or the manual says not."""

import copy
import json
import re
from pathlib import Path

import pytest

import shp_trace
from dispatcher import Capability, Decision, DecisionControl, Limits, ToolPolicy, Tree
from dispatcher.models import transport
from tests.support.agents import PRICES, call_model, write_agent
from tests.support.model_server import Response, completion, scripted, tool_call
from tests.support.streams import Stream

MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "checks.md"
FAR = "2000-01-01T00:00:00.0000000Z", "2200-01-01T00:00:00.0000000Z"
# What the dispatcher writes only for a config, a host's call, or some providers' replies.
RARER = {
    "tree.start": {"configHash": "a", "perCall": False},
    "subagent.start": {"target": "a", "agentId": "a"},
    "model.request": {"provider": "a", "unbounded": "a"},
    "usage": {"provider": "a", "listUSD": 1, "priceCertainty": "a", "priceAdvice": "a"}
    | {"cacheWriteTokens": 0, "cacheWrite1hTokens": 0, "reasoningTokens": 0},
}


def full_run(folder):
    """A tree that writes what the demo does not: a backend, commands, controls, tasks, content."""
    (folder / "prices.toml").write_text(PRICES)
    (folder / "a.txt").write_text("old")
    calls = [
        tool_call("run_command", {"command": "echo hello"}),
        tool_call("edit_file", {"path": "a.txt", "oldString": "old", "newString": "new"}),
        tool_call("read_file", {"path": "a.txt"}),
    ]

    def judge(call):
        return Decision("deny" if call.tool == "read_file" else "allow", "Why not.")

    replies = Response({}, 503), completion(None, *calls), completion("Done.", tokens=None)
    rules = ToolPolicy(["Read(**)", "Write(**)", "Shell(echo)"], base=folder)
    control = DecisionControl(lambda call: Decision("allow"), judge, policy_id="ours")
    files = {"events": folder / "e.jsonl", "prices": folder / "prices.toml", "state": folder / "s"}
    agent = write_agent(folder, front="tools: [run_command, edit_file, read_file]")
    with scripted(*replies) as server:
        held = {"backend": server.url, "models": ["test-model"]}
        capability = Capability(policies=[rules], controls=[control], **held)
        options = {"model": "test-model", "include_content": True, "folder": folder}
        with Tree(
            limits=Limits(max_total_usd=1), capability=capability, **files, **options
        ) as tree:
            said = [{"id": "m1", "role": "user", "content": "Hello."}]
            cited = {"conversation": said, "evidence_refs": [{"message_id": "m1"}]}
            tree.dispatch(agent, "Go.", description="Works.", **cited)
            for id in "aab":
                task = {"task_id": id, "durable_task": True, "metered": True}
                tree.dispatch(agent, "Go.", invoker=call_model, **task)
            tree.dispatch(agent, "Go.", invoker=lambda request: 1 / 0, max_usd=0.01)
    return folder / "e.jsonl"


def first(records, type, **data):
    return next(r for r in records if r["type"] == type and data.items() <= r["data"].items())


def read_outside(records):
    first(records, "tool.call", tool="read_file", policy="allowed")["data"]["resource"] = "/etc/a"


def other_endpoint(records):
    first(records, "model.request")["data"]["endpoint"] = "https://elsewhere.test/v1"


def other_project(records):
    first(records, "subagent.start", agent="tester")["data"]["project"] = "payroll"


def refusal_removed(records):
    records.remove(first(records, "subagent.final", outcome="refused"))


def start_removed(records):
    records.remove(first(records, "subagent.start", agent="tester"))


def start_and_end_removed(records):
    start_removed(records)
    records.remove(first(records, "subagent.final", agent="tester"))


def late_tool_call(records):
    first(records, "tool.call")["timestamp"] = first(records, "tree.final")["timestamp"]


def garbled_grants(records):
    first(records, "subagent.start")["data"]["grants"] = '["model:*'


def unexplained_spend(records):
    first(records, "tree.final")["data"]["unknownUSD"] = 0.01


def resource_removed(records):
    data = first(records, "tool.call", policy="allowed")["data"]
    del data["access"], data["resource"]


EDITS = {
    read_outside: "outside_rules",
    other_endpoint: "ungranted_request",
    other_project: "ungranted_project",
    refusal_removed: "miscount",
    start_removed: "missing_start",
    start_and_end_removed: "missing_start",
    late_tool_call: "untimely_work",
    garbled_grants: "unreadable_grants",
    unexplained_spend: "miscount",
    resource_removed: "contradiction",
}


def other_values(name, value):
    if name in ("timestamp", "deadline"):
        return FAR
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [0, 10**6]
    meaningful = {"decision": "deny", "phase": "Pre", "policy": "denied", "origin": "User"}
    meaningful |= {"evidenceRefs": '[{"resolved":false}]', "taskId": "a", "outcome": "refused"}
    return [meaningful.get(name, "f" * len(value) or "f")]


def field_edits(records):
    """Give each field of each type of record, with a few places and values to try for it."""
    places = {}
    for nth, record in enumerate(records):
        fields = RARER.get(record["type"], {}) | record["data"]
        envelope = {name: value for name, value in record.items() if name not in ("data", "prev")}
        for type, some in ((record["type"], fields), ("Envelope", envelope)):
            for name, value in some.items():
                # A check may read a field in some kinds of record only.
                kind = [record["type"], *map(fields.get, ("outcome", "phase"))]
                kind += [value] * (isinstance(value, bool) or name == "phase")
                places.setdefault((type, name), {})[tuple(kind)] = nth, value
    for (type, name), found in places.items():
        for nth, value in list(found.values())[-3:]:
            for other in other_values(name, value):
                yield type, name, nth, other


@pytest.fixture(scope="module")
def audited(tmp_path_factory, demo):
    """The findings that each edit adds. All the copies are audited at once, under their own ids."""
    folder = tmp_path_factory.mktemp("edits")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transport, "BACK_OFF_SEC", 0.001)
        paths = demo / "events.jsonl", full_run(folder)
    streams = [list(map(json.loads, path.read_text().splitlines())) for path in paths]
    copies = [("honest", records) for records in streams]
    for edit in EDITS:
        copies.append((edit, copy.deepcopy(streams[0])))
        edit(copies[-1][1])
    for records in streams:
        for type, name, nth, value in field_edits(records):
            edited = records[nth] | {"data": dict(records[nth]["data"])}
            (edited if type == "Envelope" else edited["data"])[name] = value
            copies.append(((type, name), [*records[:nth], edited, *records[nth + 1 :]]))
    for number, (_, records) in enumerate(copies):
        text = json.dumps(records).replace(".agent.md", f"{number}.md")
        for name in ("traceId", "treeId"):
            text = text.replace(records[-1][name], f"{number:06x}{records[-1][name][6:]}")
        stream = Stream()
        stream.records = json.loads(re.sub('chatcmpl-|(?=helper")', f"{number}-", text))
        stream.write(folder / "copies" / f"{number}.jsonl")
    prices = folder / "prices.toml"
    prices.write_text(PRICES + (demo / "prices.toml").read_text())
    with shp_trace.load(folder / "copies", prices=prices) as analysis:
        findings = analysis.audit()[0].to_pylist()
    found = {edit: set() for edit, _ in copies}
    for finding in findings:
        found[copies[int(Path(finding["file"]).stem)][0]].add(
            (finding["check"], finding["severity"])
        )
    honest = found.pop("honest")
    assert honest == {("unknown_spend", "warning")}
    return {edit: checks - honest for edit, checks in found.items()}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_contradicts_other_records_is_a_violation(audited, edit):
    assert (EDITS[edit], "violation") in audited[edit]


def test_a_check_reads_each_field_or_the_manual_says_that_only_a_seal_protects_it(audited):
    section = MANUAL.read_text().split("## What only a seal protects")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `?([\w.]+)`? \| (`.*) \|$", section, re.MULTILINE)
    listed = {(type, name) for type, names in rows for name in re.findall(r"`(\w+)`", names)}
    unread = {edit for edit, checks in audited.items() if not checks}
    assert len(audited) - len(unread) > 70
    assert unread == listed
