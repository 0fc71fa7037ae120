import json
import os

import pytest

from dispatcher import (
    Decision,
    DecisionControl,
    Denied,
    Executed,
    ExecutionContract,
    ToolPolicy,
)
from tests.support.gated import TOKEN, denial, error

WRITE = {"path": "f", "content": "text"}


def allow(call):
    return Decision("allow")


def crash(call):
    raise RuntimeError(TOKEN)


def write(bench, **capability):
    return bench.call("write_file", WRITE, **capability)


def nothing_was_written(bench):
    return not list(bench.folder.iterdir()) and not bench.last("tool.result")["executed"]


def test_an_allowed_call_is_recorded_with_its_resource_and_rule(bench):
    write(bench, rules=["Write(*)"])
    call, result = bench.last("tool.call"), bench.last("tool.result")
    folder = bench.folder.as_posix()
    assert (call["policy"], call["rule"]) == ("allowed", f"Write({folder}/*)")
    assert (call["access"], call["resource"]) == ("write", f"{folder}/f")
    assert (result["executed"], result["failed"], result["callId"]) == (True, False, call["callId"])
    assert "arguments" not in call
    assert "preview" not in result


@pytest.mark.parametrize(
    ("capability", "code"),
    [
        ({"tools": []}, "not_granted"),
        ({"tools": ["read_file"]}, "not_granted"),
        ({"reach": ["terminal"]}, "not_granted"),
        ({"rules": ["Read(**)"]}, "policy_no_match"),
        ({"rules": ["Write(**)", "!Write(f)"]}, "policy_deny"),
        ({"controls": [DecisionControl(lambda _: Decision("deny", "No."))]}, "control_denied"),
        ({"controls": [DecisionControl(crash)]}, "control_failed"),
        ({"controls": [DecisionControl(lambda _: True)]}, "control_failed"),
        ({"controls": [DecisionControl(lambda _: Decision("yes"))]}, "control_failed"),
        ({"controls": [DecisionControl(lambda _: Decision("modify"))]}, "control_failed"),
    ],
)
def test_a_denial_reaches_the_model_and_the_stream_with_its_code(bench, capability, code):
    assert denial(write(bench, **capability)) == code
    assert (bench.last("tool.call")["policy"], bench.last("tool.call")["code"]) == ("denied", code)
    assert nothing_was_written(bench)


@pytest.mark.parametrize("order", [1, -1])
def test_every_policy_layer_must_allow(bench, order):
    layers = [ToolPolicy([rule], base=bench.folder) for rule in ("Write(**)", "Write(src/**)")]
    assert denial(write(bench, policies=layers[::order])) == "policy_no_match"


def test_a_tool_that_was_made_up_is_denied(bench):
    assert denial(bench.call("format_disk")) == "unknown_tool"
    assert bench.last("tool.call")["origin"] == "Unknown"


@pytest.mark.parametrize(
    "arguments", ['{"path": ', "[1]", '{"path": 1}', '{"path": "\\ud800"}', "[" * 9999, {"x": 1}]
)
def test_arguments_that_cannot_be_used_are_an_error_and_no_denial(bench, arguments):
    assert "arguments cannot be used" in error(bench.call("read_file", arguments))
    assert bench.last("tool.call")["policy"] == "error"
    assert nothing_was_written(bench)


@pytest.mark.parametrize(
    ("tool", "arguments", "resource"),
    [
        ("run_command", {"command": "deploy --key hunter2"}, "deploy"),
        ("fetch_url", {"url": "https://a.test/b?key=hunter2"}, "https://a.test/b"),
    ],
)
def test_the_stream_holds_no_command_line_or_query(bench, tool, arguments, resource):
    assert denial(bench.call(tool, arguments, tools=[])) == "not_granted"
    assert bench.last("tool.call")["resource"] == resource
    assert "hunter2" not in bench.events.read_text()


def test_controls_run_child_first_so_that_the_ancestor_judges_the_final_arguments(bench):
    seen = []

    def ancestor(call):
        seen.append((call.arguments["path"], call.original_arguments["path"], call.target))
        return Decision("allow", policy_id="root")

    def child(call):
        return Decision("modify", arguments={**call.arguments, "path": "g"}, policy_id="child")

    write(bench, controls=[DecisionControl(ancestor), DecisionControl(child)])
    target = (bench.folder / "g").as_posix()
    assert seen == [("g", "f", target)]
    assert [path.name for path in bench.folder.iterdir()] == ["g"]
    assert bench.last("tool.call")["resource"] == target
    decisions = [(data["policyId"], data["decision"]) for data in bench.data("tool.decision")]
    assert decisions == [("child", "modify"), ("root", "allow")]


def test_modified_arguments_face_the_policy_again(bench):
    control = DecisionControl(lambda _: Decision("modify", arguments=WRITE | {"path": "../f"}))
    assert denial(write(bench, rules=["Write(**)"], controls=[control])) == "policy_no_match"
    assert not (bench.folder / "../f").exists()


def test_a_control_cannot_change_a_call_by_editing_what_it_is_shown(bench):
    def meddle(call):
        call.arguments["path"] = "g"
        return Decision("allow")

    write(bench, controls=[DecisionControl(meddle)])
    assert [path.name for path in bench.folder.iterdir()] == ["f"]


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_a_link_made_while_a_control_thinks_is_seen(bench):
    def slow(call):
        (bench.folder / "f").symlink_to("../outside")
        return Decision("allow")

    text = write(bench, rules=["Write(**)"], controls=[DecisionControl(slow)])
    assert denial(text) == "policy_no_match"


def test_a_control_that_fails_open_allows_and_is_recorded_as_failed(bench):
    write(bench, controls=[DecisionControl(crash, fail_open=True)])
    assert (bench.folder / "f").exists()
    decision = bench.last("tool.decision")
    assert (decision["decision"], decision["failed"]) == ("allow", True)


@pytest.mark.parametrize(
    ("post", "code"), [(lambda _: Decision("deny"), "control_denied"), (crash, "control_failed")]
)
def test_a_result_that_is_denied_afterwards_is_withheld(bench, post, code):
    bench.write({"f": "private"})
    text = bench.call("read_file", {"path": "f"}, controls=[DecisionControl(post=post)])
    assert denial(text) == code
    assert "private" not in text
    assert bench.last("tool.call")["policy"] == "allowed"
    assert (bench.last("tool.result")["executed"], bench.last("tool.result")["code"]) == (
        True,
        code,
    )


def test_a_result_that_a_control_rewrites_is_redacted_again(bench):
    async def post(call):
        return Decision("modify", result=f"{call.result} {TOKEN}")

    bench.write({"f": "text"})
    text = bench.call("read_file", {"path": "f"}, controls=[DecisionControl(post=post)])
    assert text == "text [redacted:github-token]"


def test_pre_sees_allowed_calls_and_post_sees_all(bench):
    write(bench, rules=[], controls=[DecisionControl(allow, allow)])
    assert [data["phase"] for data in bench.data("tool.decision")] == ["Post"]


def test_a_contract_runs_commands_writes_and_functions_but_not_reads(bench):
    def erase():
        raise AssertionError

    def elsewhere(call):
        return Executed([call.kind, call.target])

    def call(*asked):
        return bench.call(*asked, functions=[erase], contract=ExecutionContract(elsewhere))

    bench.write({"g": "native"})
    assert json.loads(call("write_file", WRITE)) == ["FileMutation", f"{bench.folder.as_posix()}/f"]
    assert json.loads(call("run_command", {"command": "absent -v"})) == ["Terminal", "absent -v"]
    assert json.loads(call("erase")) == ["UserTool", "erase"]
    assert call("read_file", {"path": "g"}) == "native"
    assert not (bench.folder / "f").exists()


@pytest.mark.parametrize(
    ("execute", "code"),
    [
        (lambda _: Denied("No."), "contract_denied"),
        (lambda _: None, "contract_failed"),
        (lambda _: "done", "contract_failed"),
        (crash, "contract_failed"),
    ],
)
def test_there_is_no_native_fallback_from_a_contract(bench, execute, code):
    assert denial(write(bench, contract=ExecutionContract(execute))) == code
    assert bench.last("tool.result")["code"] == code
    assert nothing_was_written(bench)


def test_a_contract_never_sees_a_call_that_a_policy_denies(bench):
    seen = []
    assert denial(write(bench, rules=[], contract=ExecutionContract(seen.append)))
    assert not seen


def test_a_long_result_is_redacted_before_it_is_cut(bench):
    def flood():
        return " ".join([TOKEN] * 5000) + " end"

    text = bench.call("flood", functions=[flood])
    assert len(text) <= 30_000
    assert text.endswith(" end")
    assert "a1B2" not in text
    assert bench.last("tool.result")["truncated"]
