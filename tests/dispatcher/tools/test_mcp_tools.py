import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from dispatcher import Capability, Decision, DecisionControl, Tree
from shp_trace import InputError
from tests.support import mcp_server
from tests.support.agents import records, write_agent
from tests.support.gated import denial, error
from tests.support.servers import free_port, started

MOODY = {"command": sys.executable, "args": ["-P", mcp_server.__file__]}


def call(tree, agent, name, arguments=None, **options):
    options["invoker"] = lambda request: request.tools.call(name, arguments)
    return tree.dispatch(agent, "Go.", metered=True, **options).answer


def is_alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


def until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


@pytest.fixture
def repository(tmp_path):
    return mcp_server.new_repository(tmp_path / "shop", {"a.txt": "alpha"})


def test_a_real_servers_tools_are_grants_that_pass_the_gate(tmp_path, repository, events, ask, run):
    (config := tmp_path / "agents.toml").write_text(f"""
        deny = ["Mcp(git/git_commit)"]
        limits.max_fan_out = 20
        [mcp_servers.git]
        command = '{sys.executable}'
        args = ["-m", "mcp_server_git"]
        cwd = "shop"
    """)
    agent, here = write_agent(tmp_path), {"repo_path": "."}
    logger = write_agent(tmp_path, "logger", "tools: mcp__git__git_log")
    any_git = write_agent(tmp_path, "any", "tools: mcp__git__*")
    no_git = write_agent(tmp_path, "none", "disallowedTools: mcp__git")

    def delegates(request):
        wider = request.dispatch(agent, "Go.", tools=["mcp__git__git_status"], invoker=str)
        same = request.dispatch(any_git, "Go.", invoker=lambda _: "", metered=True)
        assert (wider.code, same.grants) == ("tool", request.capability.grants)
        return json.dumps(request.tools.schemas())

    with Tree.from_config(config, events=events) as tree:
        assert "Open the shop" in call(tree, logger, "mcp__git__git_log", here)
        assert denial(call(tree, logger, "mcp__git__git_status", here)) == "not_granted"
        assert denial(call(tree, no_git, "mcp__git__git_log", here)) == "not_granted"
        commit = here | {"message": "No."}
        assert denial(call(tree, any_git, "mcp__git__git_commit", commit)) == "policy_deny"
        assert "repo_path" in error(call(tree, agent, "mcp__git__git_log", {}))
        never = tree.capability.narrow(control=DecisionControl(lambda _: Decision("deny")))
        assert "control_denied" in call(tree, agent, "mcp__git__git_log", here, capability=never)
        result = tree.dispatch(logger, "Go.", invoker=delegates, metered=True)
    (offered,) = (each["function"] for each in json.loads(result.answer))
    assert "repo_path" in offered["parameters"]["properties"]
    assert "tool:mcp__git__git_status" in tree.capability.grants
    first = records(events, "tool.call")[0]["data"]
    assert (first["access"], first["resource"], first["origin"]) == ("mcp", "git/git_log", "Mcp")
    rows = ask("sql", "SELECT DISTINCT access, resource FROM accesses WHERE executed", events)
    assert rows == [{"access": "mcp", "resource": "git/git_log"}]
    run("audit", events, "--strict")
    run("audit", events, "--policy", config)


def test_a_real_server_is_reached_over_http(tmp_path, repository, new_tree, agent, monkeypatch):
    origin = f"http://127.0.0.1:{(port := free_port())}"
    servers = {"git": {"url": f"{origin}/mcp", "headers": {"X-Key": "${GIT_KEY}"}}}
    serve = [sys.executable, "-P", mcp_server.__file__, repository, port]
    log, tree = ("mcp__git__git_log", {"repo_path": str(repository)}), new_tree(mcp_servers=servers)
    with started(serve, f"{origin}/health", tmp_path):
        monkeypatch.setenv("GIT_KEY", "a-wrong-key")
        with pytest.raises(InputError, match="git did not start"), new_tree(mcp_servers=servers):
            pass
        monkeypatch.setenv("GIT_KEY", "letmein-123")
        assert "Open the shop" in call(tree.__enter__(), agent, *log)
    assert "git failed this call" in error(call(tree, agent, *log))
    tree.__exit__(None, None, None)


def test_a_server_that_dies_or_hangs_fails_that_call_alone(new_tree, agent, events, run):
    with new_tree(mcp_servers={"m": MOODY | {"timeout_sec": 2}}, max_fan_out=9) as tree:
        pids = [call(tree, agent, "mcp__m__pid")]
        assert "m failed this call" in error(call(tree, agent, "mcp__m__die"))
        pids.append(call(tree, agent, "mcp__m__pid"))
        assert "no answer came in 2 s (timeout_sec)" in error(call(tree, agent, "mcp__m__hang"))
        pids += [call(tree, agent, "mcp__m__pid"), call(tree, agent, "mcp__m__spawn")]
        assert len(set(pids)) == 4 and is_alive(pids[-1])
    assert not any(map(is_alive, pids))
    assert "shp-mcp" not in [thread.name for thread in threading.enumerate()]
    run("audit", events, "--strict")


def test_a_server_gets_only_its_own_variables_and_no_later_tool(new_tree, agent, monkeypatch):
    monkeypatch.setenv("OURS", "for-the-host-alone")
    monkeypatch.setenv("THEIRS", "for-the-server-alone")
    root = Capability(tools=["mcp__m"])
    servers = {"m": MOODY | {"env": {"KEY": "${THEIRS}", "MODE": "${NOT_SET:-plain}"}}}
    with new_tree(mcp_servers=servers, capability=root, max_fan_out=9) as tree:
        (name,) = (tool for tool in tree.capability.tools if "read_variable" in tool)
        values = [call(tree, agent, name, {"name": each}) for each in ("OURS", "KEY", "MODE")]
        assert values == ["unset", "[redacted:env-THEIRS]", "plain"]
        assert call(tree, agent, "mcp__m__grow", capability=root) == "grown"
        assert denial(call(tree, agent, "mcp__m__later")) == "unknown_tool"
        assert "cancelled" in error(call(tree, agent, "mcp__m__hang", max_duration_sec=1))


def test_a_hung_server_ends_when_its_host_is_killed(agent):
    code = f"""if True:
        from dispatcher import dispatch
        hang = lambda request: request.tools.call("mcp__m__hang")
        dispatch({str(agent)!r}, "Go.", invoker=hang, mcp_servers={{"m": {MOODY!r}}})
    """
    with subprocess.Popen([sys.executable, "-c", code]) as host:
        try:
            until(lambda: Path("hanging").exists() and Path("hanging").read_text())
        finally:
            host.kill()
    until(lambda: not is_alive(Path("hanging").read_text()))


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "no-such-program"}, "there is no program 'no-such-program'"),
        ({"command": sys.executable, "args": ["-c", "exit('No token.')"]}, "log ends: No token"),
        ({"command": "sleep", "args": ["60"], "start_timeout_sec": 0.2}, "start_timeout_sec"),
        ({"command": "sleep", "env": {"A": "${NOT_SET}"}}, "NOT_SET is not set"),
        ({"args": ["a"]}, "either command or url"),
    ],
)
def test_a_server_that_cannot_start_is_named_before_any_child_runs(server, cause, events):
    with (
        pytest.raises(InputError, match=cause),
        Tree(mcp_servers={"m": server}, events=events),
    ):
        pass
    assert not events.exists()
