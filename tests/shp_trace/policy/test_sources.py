"""One deny finds the same command in each source that records it."""

import json

import pytest

from tests.shp_trace.policy.test_verdicts import TOKEN, judged
from tests.support import traces
from tests.support.gated import Bench
from tests.support.streams import new_id, write_json_lines

COMMAND = f"env A={TOKEN} git push origin " + " ".join(f"refs/{n}" for n in range(99))


def ours(folder):
    bench = Bench(folder)
    bench.call("run_command", {"command": COMMAND}, tools=[])
    assert TOKEN not in bench.events.read_text()
    return bench.events


def shellpilot(folder):
    data = {"tool": "run_command", "origin": "BuiltIn", "policy": "allowed"}
    data["arguments"] = json.dumps({"command": COMMAND})
    record = {"schemaVersion": 1, "sequence": 1, "timestamp": "2026-03-01T00:00:00Z", "data": data}
    record |= {"type": "tool.call", "traceId": new_id(32), "spanId": new_id(), "runId": new_id(32)}
    return write_json_lines(folder / "e.jsonl", [record])


def otlp(folder):
    tool = traces.TOOL | {"gen_ai.tool.name": "bash"}
    tool["gen_ai.tool.call.arguments"] = json.dumps({"command": COMMAND})
    return traces.write_trace(folder / "t.json", traces.span(traces.agent("a"), traces.span(tool)))


@pytest.mark.parametrize(
    ("source", "severity"), [(ours, "note"), (shellpilot, "violation"), (otlp, "violation")]
)
def test_a_denied_command_is_found(tmp_path, source, severity):
    (tmp_path / "p.toml").write_text('deny = ["Shell(git push)"]')
    (found,), _ = judged(source(tmp_path), tmp_path / "p.toml")
    assert found["severity"] == severity
    assert "to run git push origin …, which the rule Shell(git push) denies" in found["message"]
