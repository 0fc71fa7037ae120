"""Writes what a release stores, and what it answers. Today's code must not run this.

cd CHECKOUT_OF_THE_RELEASE && PYTHONPATH=. .venv/bin/python PATH/TO/tests/release/make.py NAME

NAME is `v1` for 249db7e (0.1), and `v2` for 60146d8 (0.2.0).
"""

import json
import lzma
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import observe

from dispatcher import Tree
from dispatcher.commands import scenario
from tests.support import agents, traces, transcripts
from tests.support.receivers import http_receiver
from tests.support.streams import Stream, new_id, write_json_lines

NAME = sys.argv[1]
OUT, ASKED = Path(__file__).resolve().parent / NAME, observe.ASKED[NAME]
WORK = Path("/tmp/pins")  # The dispatcher records absolute paths, so this name says nothing.
LOGS = Path("logs")


def own_stream():
    events, prices = Path(observe.STREAM), Path(observe.PRICES)
    scenario.run_scenario(WORK / "workspace", events, prices)
    prices.write_text("\n".join([scenario.PRICES, agents.PRICES, transcripts.PRICES]))
    agent = agents.write_agent(Path(), front="model: test-model")
    task = {"invoker": agents.call_model, "metered": True, "task_id": "t-1", "durable_task": True}
    with Tree("tasks", events=events, prices=prices, state="tasks.db", parent_id="host") as tree:
        results = [tree.dispatch(agent, "Go.", **task) for _ in range(2)]
    assert [each.outcome for each in results] == ["completed", "replayed"]
    return json.loads(json.dumps(results[1].to_dict(), default=str))


def open_stream():
    """A tree that is still at work, and apart from it the lines that it goes on to write."""
    stream = Stream("2026-03-31T23:59:55")
    root = stream.tree("nightly")
    child = root.child("builder").call().tool()
    written = len(stream.records)
    child.call().end()
    root.end()
    lines = [f"{line}\n" for line in stream.lines()]
    (LOGS / "open.jsonl").write_text("".join(lines[:written]))
    Path("open.rest").write_text("".join(lines[written:]))


def shellpilot_stream():
    stream, trace, run = Stream("2026-04-02T08:00:00"), new_id(32), new_id(32)

    def ids(parent):
        return {"traceId": trace, "spanId": new_id(), "parentSpanId": parent, "runId": run}

    turn = ids("")
    step = ids(turn["spanId"]) | {"turnId": new_id(32)}
    tool, child = ids(step["spanId"]), ids(turn["spanId"]) | {"runId": new_id(32)}
    asked = {"iteration": 1, "model": "test-model"}
    used = {"promptTokens": 1000, "completionTokens": 100}
    call = {"iteration": 1, "tool": "read_file", "callId": "c1", "origin": "BuiltIn"}
    stream.add("turn.start", turn, {"model": "test-model", "prompt": "Tidy the notes."})
    stream.add("model.request", step, asked)
    stream.add("usage", step, asked | used)
    stream.add("tool.call", tool, call | {"policy": "allowed", "reason": ""})
    stream.add("tool.result", tool, call | {"length": 12, "truncated": False})
    stream.add("subagent.start", child, {"agent": "sorter", "depth": 1, "maxDepth": 2})
    ended = {"agent": "sorter", "depth": 1, "iterations": 2, "costUSD": 0.01, "refused": False}
    stream.add("subagent.final", child, ended)
    stream.add("final", turn, {"model": "test-model", "iterations": 1, "costUSD": 0.002} | used)
    path = write_json_lines(LOGS / "shellpilot.jsonl", stream.records)
    path.write_text(path.read_text() + "not a record\n")


def foreign_trace():
    first = traces.span(traces.CHAT | {"gen_ai.response.id": "resp-1"})
    helper = traces.span(traces.agent("helper"), traces.span(traces.CHAT))
    spans = traces.span(traces.agent("planner"), first, traces.span(traces.TOOL, helper))
    traces.write_trace(LOGS / "trace.json", spans)


def keep():
    observe.command("keygen", "audit")
    observe.command("seal", observe.STREAM, "--key", "audit.key", "-o", "events.seal")
    observe.command("ingest", LOGS, "--store", "store.duckdb", "--prices", observe.PRICES)
    observe.command("archive", LOGS, "--to", "archive")
    with http_receiver() as backend:
        kept = ["--checkpoint", "checkpoint.db", "--prices", observe.PRICES]
        exported = observe.printed(["export", LOGS, *backend.flags, *kept])
    with closing(sqlite3.connect("checkpoint.db")) as checkpoint, checkpoint:
        query = "UPDATE endpoints SET address = replace(address, ?, 'ENDPOINT')"
        checkpoint.execute(query, [backend.url])
    return exported


def in_any_order(answers):
    """An archive's events also name their batch."""
    return {
        name: sorted(str({k: v for k, v in row.items() if k != "batch"}) for row in rows)
        for name, rows in answers.items()
    }


def main():
    WORK.mkdir()
    os.chdir(WORK)
    pinned = {"result": own_stream()}
    open_stream()
    shellpilot_stream()
    transcripts.family(LOGS)
    foreign_trace()
    if NAME != "v1":
        import make_v2

        make_v2.write(LOGS)
    pinned["export"] = keep()
    pinned["rows"], pinned["types"] = observe.answers("logs", ASKED)
    for road in observe.ROADS:
        assert in_any_order(observe.answers(road, ASKED)[0]) == in_any_order(pinned["rows"]), road
    pinned["printed"] = {k: observe.printed(words.split()) for k, words in ASKED.commands.items()}
    pinned["span_ids"] = observe.span_ids("logs")
    pinned |= {"flags": observe.flags(), "names": observe.public_names()}

    shutil.rmtree(OUT, ignore_errors=True)
    left_out = shutil.ignore_patterns("*.key", "*.lock*", "workspace", "*.duckdb", "*.db")
    shutil.copytree(WORK, OUT, ignore=left_out)
    Path("answers.json").write_text(json.dumps(pinned, indent=1))
    for path in ("store.duckdb", "answers.json", *Path().rglob("*.db")):
        (OUT / f"{path}.xz").write_bytes(lzma.compress(Path(path).read_bytes()))
    (OUT / ".gitattributes").write_text("* -text\n")  # Seals and stores know files by their bytes.
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
