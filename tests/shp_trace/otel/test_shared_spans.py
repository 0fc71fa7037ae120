"""ShellPilot derives a tool call's span from its id, which some models use again."""

import pytest

import shp_trace
from tests.support.otlp import json_requests, spans_of
from tests.support.streams import Stream, write_json_lines

TURN, FIRST, SECOND, THIRD, TOOL, PRE, POST = (digit * 16 for digit in "afecb12")
CALLS = "SELECT tool, code, reason, end_ns - time_ns AS took FROM tool_calls ORDER BY time_ns"


def ids(span, parent):
    return {"traceId": "7" * 32, "spanId": span, "parentSpanId": parent, "runId": "8" * 32}


@pytest.fixture
def reused(tmp_path):
    """Three iterations with one call id: one has no result, one is vetoed, and one is clean."""
    stream = Stream()
    stream.add("turn.start", ids(TURN, ""), {})
    for iteration, step in enumerate((FIRST, SECOND, THIRD), 1):
        call = {"iteration": iteration, "callId": "call_0", "tool": f"tool{iteration}"}
        verdict = {"decision": "deny", "reason": "No."} if step == SECOND else {"decision": "allow"}
        stream.add("usage", ids(step, TURN), {"iteration": iteration, "costUSD": 1, "model": "m"})
        stream.add("tool.decision", ids(PRE, TOOL), call | {"phase": "Pre", "decision": "allow"})
        stream.add("tool.call", ids(TOOL, step), call | {"policy": "allowed"})
        if step != FIRST:
            stream.add("tool.decision", ids(POST, TOOL), call | {"phase": "Post"} | verdict)
            stream.add("tool.result", ids(TOOL, step), call)
    stream.add("final", ids(TURN, ""), {})
    return write_json_lines(tmp_path / "e.jsonl", stream.records)


@pytest.mark.parametrize("road", ["log", "converted"])
def test_calls_that_reuse_an_id_keep_their_own_results_and_verdicts(run, reused, tmp_path, road):
    run("convert", reused, "-o", tmp_path / "t.json")
    inputs = {"log": [reused], "converted": [tmp_path / "t.json"]}
    with shp_trace.load(*inputs[road]) as loaded:
        assert [tuple(row.values()) for row in loaded.sql(CALLS).to_pylist()] == [
            ("tool1", None, None, None),
            ("tool2", "control_denied", "No.", 2 * 10**9),
            ("tool3", None, None, 2 * 10**9),
        ]


def test_each_such_call_is_a_span_under_its_own_iteration(run, reused):
    spans = spans_of(*json_requests(run("convert", reused).stdout))
    tools = [span for span in spans if span.name.startswith("execute_tool")]
    assert [span.parent_span_id for span in tools] == [FIRST, SECOND, THIRD]
    assert tools[0].span_id == TOOL and len({span.span_id for span in spans}) == len(spans)
    tool_of = {span.span_id: span.name.split()[1] for span in tools}
    verdicts = [span for span in spans if span.name.startswith("tool_decision")]
    assert [tool_of[s.parent_span_id] for s in verdicts] == [s.name.split()[1] for s in verdicts]
    assert len(verdicts) == 5


def test_mapping_0_1_merges_them_under_the_first_records_parent(run, reused):
    spans = spans_of(*json_requests(run("convert", reused, "--mapping", "0.1").stdout))
    (tool,) = [span for span in spans if span.name == "shellpilot.tool.call"]
    assert (tool.span_id, tool.parent_span_id) == (TOOL, FIRST)


def test_mapping_0_1_keeps_records_of_unknown_type(run, tmp_path):
    stream = Stream()
    stream.add("turn.start", ids(TURN, ""), {})
    stream.add("checkpoint.saved", ids(FIRST, TURN), {"iteration": 3, "unheardOf": "private"})
    stream.add("checkpoint.saved", ids(TURN, SECOND), {"toolCount": 2})
    path = write_json_lines(tmp_path / "e.jsonl", stream.records)
    turn, event = spans_of(*json_requests(run("convert", path, "--mapping", "0.1").stdout))
    assert (event.name, event.span_id, event.parent_span_id) == ("shellpilot.event", FIRST, TURN)
    assert event.attributes == {"shellpilot.run.id": "8" * 32, "shellpilot.iteration": 3}
    assert (turn.name, turn.parent_span_id) == ("shellpilot.turn", "")
    assert (turn.attributes["shellpilot.tool.count"], turn.end_ns - turn.start_ns) == (2, 2 * 10**9)
    assert len(spans_of(*json_requests(run("convert", path).stdout))) == 1
