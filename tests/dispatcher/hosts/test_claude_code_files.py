import json

import pytest

from dispatcher import Capability
from dispatcher.capability.claude_code import model_in
from shp_trace import InputError
from tests.support.agents import write_agent
from tests.support.model_server import completion, scripted, tool_call


def test_a_file_runs_as_it_is_and_says_what_was_left_out(tmp_path, run, words):
    front = "tools: Read, Grep, Bash, TodoWrite, mcp__ide__open\nmodel: inherit\ncolor: red"
    write_agent(tmp_path, front=f"{front}\npermissionMode: plan")
    with scripted(completion("Done.")) as server:
        refused = run(*words(server), status=1).stderr
        said = run(*words(server, "--allow", "Shell(git diff)")).stderr
    assert "the tool 'run_command'" in refused and "--allow 'Shell(git diff)'" in refused
    assert "left out: TodoWrite, mcp__ide__open." in said and "here: permissionMode." in said
    (request,) = server.received
    offered = [tool["function"]["name"] for tool in request.body["tools"]]
    assert offered == ["read_file", "grep_files", "run_command"]


def test_a_misspelled_tool_is_still_refused(tmp_path, run, words):
    write_agent(tmp_path, front="tools: Raed")
    with scripted() as server:
        assert "'Raed'" in run(*words(server), status=1).stderr


@pytest.mark.parametrize(
    "tools", ["Read, Bash(echo a:*), Bash(true)", '["Bash(echo a *)", "Bash(true)"]']
)
def test_a_command_pattern_narrows_the_child(tmp_path, turn, tools, events, prices, run):
    write_agent(tmp_path, front=f"tools: {tools}")
    lines = ("echo a", "echo 'a' b", "true", "echo ab", "true x")
    calls = [tool_call("run_command", {"command": line}) for line in lines]
    with scripted(completion(None, *calls), completion("Done.")) as server:
        assert turn(server).completed
    results = [message["content"] for message in server.received[1].body["messages"][-5:]]
    assert ["control_denied" in each for each in results] == [False] * 3 + [True] * 2
    run("audit", events, "--prices", prices, "--strict")


def test_an_agent_pattern_narrows_whom_it_may_invoke(tmp_path, turn):
    write_agent(tmp_path, front="tools: Agent(worker, scout), Read")
    calls = [tool_call("invoke_agent", {"prompt": "", "agent_id": id}) for id in ("scout", "boss")]
    with scripted(completion(None, *calls), completion("Done.")) as server:
        turn(server, {"allow_delegation": True})
    results = [json.loads(m["content"]) for m in server.received[1].body["messages"][-2:]]
    assert [each.get("code") for each in results] == [None, "control_denied"]


@pytest.mark.parametrize("front", ["tools: Read(src/**)", "disallowedTools: Bash(rm:*)"])
def test_a_pattern_that_we_would_not_keep_is_an_error(tmp_path, turn, front):
    write_agent(tmp_path, front=front)
    with scripted() as server, pytest.raises(InputError, match="takes names only"):
        turn(server)


@pytest.mark.parametrize(
    ("named", "parent", "granted", "start"),
    [
        ("inherit", "claude-opus-4-1", "*", "claude-opus-4-1"),
        ("opus", "claude-opus-4-1", "*", "claude-opus-4-1"),
        ("haiku", "claude-opus-4-1", "*", "claude-haiku-"),
        ("sonnet", None, "*", "claude-sonnet-"),
        ("inherit", "sonnet", "*", "claude-sonnet-"),
        ("sonnet", None, "claude-sonnet-4-5", "claude-sonnet-4-5"),
        ("sonnet", "test-model", "*", "test-model"),
    ],
)
def test_a_family_stands_for_a_model(tmp_path, turn, named, parent, granted, start):
    write_agent(tmp_path, front=f"model: {named}")
    with scripted(completion("Done.")) as server:
        root = Capability(backend=server.url, models=[granted])
        result = turn(server, model=parent, capability=root)
    assert server.received[0].body["model"].startswith(start)
    assert bool(result.notes) == (parent == "test-model") and result.cost_usd


def test_the_newest_of_a_family_is_chosen_unless_the_user_has_chosen(monkeypatch):
    listed = ["claude-3-7-sonnet-latest", "claude-sonnet-4-20250514", "claude-sonnet-4-6"]
    assert model_in("sonnet", None, ["*"], [*listed, "claude-opus-5"]) == "claude-sonnet-4-6"
    monkeypatch.setenv("ANTHROPIC_DEFAULT_SONNET_MODEL", "mine")
    assert model_in("sonnet", None, ["*"], listed) == "mine"
