"""What the gate offers, tells a control, records, and does when its child is stopped."""

import asyncio
import json
import re
import socket
import threading

import pytest

from dispatcher import (
    Capability,
    Decision,
    DecisionControl,
    Denied,
    Executed,
    ExecutionContract,
    Stop,
    ToolPolicy,
)
from dispatcher.budget.ledger import Ledger
from shp_trace.core.writer import timestamp
from tests.support.agents import call_model, records
from tests.support.gated import TOKEN, denial, error
from tests.support.model_server import LoopbackServer

MARK = "[redacted:github-token]"


def echo(text: str = "") -> str:
    return text


@pytest.fixture
def child(new_tree, agent, events):
    """Run an invoker, and give its result with the data of its tool records, by type."""

    def run(invoker, functions=(echo,), options=None, **capability):
        tree = {"functions": functions, "include_content": True}
        with new_tree(capability=Capability(**capability), **tree) as tree:
            result = tree.dispatch(agent, "Go.", invoker=invoker, metered=True, **options or {})
        assert result.error is None, result.message
        kinds = ("call", "decision", "result")
        return result, *([r["data"] for r in records(events, f"tool.{kind}")] for kind in kinds)

    return run


def calling(name="echo", arguments=None):
    return lambda request: request.tools.call(name, arguments)


def test_only_granted_tools_are_offered_and_their_text_is_redacted(child):
    def own():
        pass

    own.__doc__ = TOKEN
    offer = lambda request: json.dumps(request.tools.schemas())  # noqa: E731
    result, *_ = child(offer, [own, echo], tools=["own", "read_file"], reach=["user_tools"])
    assert [
        (s["function"]["name"], s["function"]["description"]) for s in json.loads(result.answer)
    ] == [("own", MARK)]


@pytest.mark.parametrize("awaited", [False, True])
def test_a_call_its_decisions_and_its_result_are_told_and_recorded_whole(child, tmp_path, awaited):
    seen = []

    def judge(call):
        seen.append(call)
        return Decision("allow", f"{TOKEN} {'x' * 300}")

    async def invoker(request):
        call_model(request)
        if awaited:
            return await request.tools.acall("echo", {"text": "hi"}, call_id="c1")
        return request.tools.call("echo", {"text": "hi"}, call_id="c1")

    control = DecisionControl(judge, judge, policy_id="p" * 200)
    result, calls, decisions, results = child(invoker, controls=[control])
    same = {"iteration": 1, "tool": "echo", "callId": "c1"}
    source = {"origin": "User", "trust": "CallerRegistered"}
    said = {"policy": "allowed", "argumentsLength": 14, "arguments": '{"text":"hi"}'}
    assert calls == [same | source | said]
    reason = f"{MARK} {'x' * 300}"[:256]
    decided = same | {"decision": "allow", "policyId": "p" * 128, "reason": reason, "failed": False}
    assert decisions == [decided | {"phase": phase} for phase in ("Pre", "Post")]
    ran = {"executed": True, "failed": False, "length": 2, "truncated": False, "preview": "hi"}
    assert results == [same | ran]
    told = {"tool": "echo", "call_id": "c1", "run_id": result.run_id, "iteration": 1, **source}
    told |= {"arguments": {"text": "hi"}, "original_arguments": {"text": "hi"}, "folder": tmp_path}
    told |= {"kind": "UserTool", "target": "echo"}
    assert [vars(call) for call in seen] == [told | {"result": text} for text in (None, "hi")]


def test_a_post_control_is_told_of_a_call_that_named_no_tool(child):
    seen = []
    control = DecisionControl(post=lambda call: seen.append(call) or Decision("allow"))
    result, calls, _, results = child(calling("nope", "{oops"), controls=[control])
    assert (seen[0].kind, seen[0].target, seen[0].arguments) == (None, None, {})
    assert (seen[0].original_arguments, denial(seen[0].result)) == ({}, "unknown_tool")
    assert (calls[0]["arguments"], calls[0]["argumentsLength"]) == ("{oops", 5)
    assert calls[0]["reason"] == json.loads(result.answer)["denied"] != ""
    assert calls[0]["callId"].startswith("call_")
    assert (results[0]["executed"], results[0]["failed"]) == (False, True)
    assert "code" not in results[0]


def test_nothing_nested_that_a_control_or_a_function_changes_is_shared(child):
    def spoil(items: list) -> str:
        items[0].append("function")
        return json.dumps(items)

    def meddle(call):
        seen.append(json.dumps([call.arguments, call.original_arguments]))
        for arguments in (call.arguments, call.original_arguments):
            arguments["items"][0].append("control")
        return Decision("allow")

    seen, control = [], DecisionControl(meddle, meddle)
    result, *_ = child(calling("spoil", {"items": [[]]}), [spoil], controls=[control])
    assert (result.answer, seen) == ('[["function"]]', [json.dumps([{"items": [[]]}] * 2)] * 2)


def test_every_post_control_runs_childs_first_and_the_first_denial_is_recorded(child):
    def saying(decision, **more):
        return DecisionControl(post=lambda call: Decision(decision, **more))

    controls = [
        saying("deny", reason=f"Root {TOKEN}."),
        DecisionControl(lambda _: Decision("allow")),
    ]
    result, _, _, results = child(calling(), controls=[*controls, saying("deny", reason="Child.")])
    assert json.loads(result.answer)["denied"] == f"Root {MARK}."
    assert (results[0]["code"], results[0]["reason"]) == ("control_denied", "Child.")


@pytest.mark.parametrize(
    "reply",
    [
        Decision("modify", arguments={}),
        Decision("allow", reason=5),
        Decision("allow", policy_id=5),
        Decision("maybe"),
    ],
)
def test_a_decision_that_is_not_sound_withholds_the_result(child, reply):
    result, _, decisions, _ = child(calling(), controls=[DecisionControl(post=lambda _: reply)])
    assert denial(result.answer) == "control_failed"
    assert decisions[0]["reason"] == "A decision control failed (TypeError)."


def test_a_contracts_own_denial_or_failure_is_passed_on(child):
    def refuses(_):
        raise Denied(f"Not {TOKEN}.")

    told = json.loads(child(calling(), contract=ExecutionContract(refuses))[0].answer)
    assert told == {"denied": f"Not {MARK}.", "code": "contract_denied"}
    for execute, words in ((lambda _: 1 / 0, "ZeroDivisionError"), (lambda _: 1, "neither")):
        assert words in child(calling(), contract=ExecutionContract(execute))[0].answer


def test_a_tools_failure_is_redacted_and_recorded_as_run(child):
    def breaks():
        raise ValueError(TOKEN)

    result, _, _, results = child(calling("breaks"), [breaks])
    assert MARK in error(result.answer)
    assert (results[0]["executed"], results[0]["failed"]) == (True, True)


def test_every_access_of_a_call_needs_a_rule_and_the_innermost_is_recorded(child, tmp_path):
    (tmp_path / "f").write_text("old")
    edit = calling("edit_file", {"path": "f", "oldString": "old", "newString": "new"})
    layers = [ToolPolicy(["Write(**)", "Read(**)"]), ToolPolicy(["Write(f)", "Read(*)"])]
    assert denial(child(edit, policies=[ToolPolicy(["Write(**)"])])[0].answer) == "policy_no_match"
    assert child(edit, policies=layers)[1][-1]["rule"] == f"Write({tmp_path.as_posix()}/f)"


def test_arguments_that_a_control_spoils_leave_no_old_target_on_record(child):
    spoils = DecisionControl(lambda _: Decision("modify", arguments={"path": 1}))
    result, (call,), *_ = child(calling("read_file", {"path": "f"}), controls=[spoils])
    assert "path" in error(result.answer)
    assert (call["tool"], call["code"]) == ("read_file", "invalid_arguments")
    assert "resource" not in call


def test_the_private_network_needs_its_reach(child):
    with LoopbackServer(lambda _: b"inside") as server:
        fetch = calling("fetch_url", {"url": server.url})
        assert denial(child(fetch, reach=["browsing"])[0].answer) == "private_address"
        assert "inside" in child(fetch, reach=["browsing", "private_network"])[0].answer


def test_a_search_is_held_to_the_policy_and_the_redaction(child, tmp_path):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(f"key {TOKEN}")
    grep = calling("grep_files", {"pattern": "key .red", "include": "*.txt"})
    result, *_ = child(grep, policies=[ToolPolicy(["Read(**)", "!Read(a.txt)"])])
    assert result.answer == f"b.txt:1:key {MARK}"


@pytest.mark.parametrize("when", ["before", "while a control thinks"])
def test_no_call_starts_once_the_child_is_cancelled(child, when):
    token, asked = threading.Event(), []
    control = DecisionControl(lambda _: asked.append(token.set()) or Decision("allow"))

    def invoker(request):
        if when == "before":
            token.set()
        request.tools.call("echo")

    result, calls, *_ = child(invoker, options={"cancellation": token}, controls=[control])
    assert (result.code, calls, len(asked)) == ("cancelled", [], when != "before")


@pytest.mark.parametrize("where", ["function", "post", "contract"])
def test_async_code_that_hangs_is_ended_by_cancellation(child, where):
    token, ended = threading.Event(), []

    async def hangs(call=None):
        token.set()
        await asyncio.sleep(2)
        ended.append("by itself")

    guards = {
        "post": {"controls": [DecisionControl(post=hangs)]},
        "contract": {"contract": ExecutionContract(hangs)},
    }
    name = "hangs" if where == "function" else "echo"
    options = {"cancellation": token}
    *_, results = child(calling(name), [hangs, echo], options, **guards.get(where, {}))
    assert (ended, results[0]["failed"]) == ([], True)
    assert re.search("was stopped|ToolError", results[0]["preview"])


def test_an_awaited_call_runs_on_the_callers_loop_and_ends_with_its_task(child):
    started, seen = asyncio.Event(), []

    async def hangs():
        seen.append(asyncio.get_running_loop())
        started.set()
        await asyncio.sleep(2)
        seen.append("ended by itself")

    async def invoker(request):
        task = asyncio.create_task(request.tools.acall("hangs"))
        await asyncio.wait_for(started.wait(), 5)
        task.cancel()
        await asyncio.wait([task])
        assert (task.cancelled(), seen) == (True, [asyncio.get_running_loop()])

    assert child(invoker, [hangs])[3][0]["failed"]


def test_a_stop_inside_a_tool_ends_the_child_and_is_recorded(child):
    def stops():
        raise Stop("own", "Enough.")

    result, _, _, (record,) = child(calling("stops"), [stops])
    assert (result.code, record["failed"], record["length"]) == ("own", True, 0)
    assert record["preview"] == ""


def test_the_delegation_tools_pass_the_gate_too(child):
    allowed = {"allow_delegation": True}
    told = json.loads(child(calling("list_agents"))[0].answer)
    assert (told["code"], "the grant delegate" in told["denied"]) == ("not_granted", True)
    assert json.loads(child(calling("list_agents"), options=allowed)[0].answer)["agents"] == []
    invalid = calling("invoke_agent", {"prompt": "Go.", "colour": "red"})
    assert "colour" in error(child(invalid, options=allowed)[0].answer)
    policy = ToolPolicy(["Tool(*)", "!Tool(invoke_agent)"])
    assert denial(child(invalid, options=allowed, policies=[policy])[0].answer) == "policy_deny"
    offer = lambda request: json.dumps(request.tools.schemas())  # noqa: E731
    schema = json.loads(child(offer, options=allowed, tools=[])[0].answer)[0]["function"]
    assert schema["description"] and schema["parameters"]["required"] == ["prompt"]


def test_what_a_contract_ran_is_on_record_as_executed(child):
    result, _, _, (record,) = child(
        calling(), contract=ExecutionContract(lambda _: Executed("Ran."))
    )
    assert (result.answer, record["executed"]) == ("Ran.", True)


def test_a_fault_found_before_the_call_keeps_its_own_words(child, monkeypatch):
    def no_such_host(*_, **__):
        raise socket.gaierror("unknown")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_host)
    result, *_ = child(calling("fetch_url", {"url": "https://a.test/"}), reach=["browsing"])
    assert error(result.answer) == "The host a.test cannot be found: unknown"


def test_a_call_is_recorded_at_the_time_that_its_deadline_was_checked(child, events, monkeypatch):
    checked, checkpoint = [], Ledger.checkpoint

    def noting(ledger, account):
        checked.append(checkpoint(ledger, account))
        return checked[-1]

    monkeypatch.setattr(Ledger, "checkpoint", noting)
    child(calling())
    assert records(events, "tool.call")[0]["timestamp"] in map(timestamp, checked)


def test_with_content_a_command_line_is_recorded_whole(child):
    _, (call,), *_ = child(calling("run_command", {"command": "deploy --to prod"}), tools=[])
    assert call["commands"] == "deploy --to prod"
