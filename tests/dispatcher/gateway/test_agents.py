"""Who made each call, what they were offered, and what their tools touched."""

import json

import pytest

from tests.support.gateway import APIS, PROMPT
from tests.support.provider import Turn

CLAUDE = {"user-agent": "claude-cli/2.1"}


def shape(ask, stream):
    return [(row["agent"], row["depth"], row["calls"]) for row in ask("tree", *stream)]


def tools(*names):
    return [{"name": name} for name in names]


def test_any_client_can_name_its_agents(gateway, ask, run, stream):
    with gateway() as program:
        program.post()
        for id, parent in (("writer", "crew"), ("editor", "writer"), ("writer", "crew")):
            program.post(headers={"x-shp-agent-id": id, "x-shp-parent-agent-id": parent})
    assert shape(ask, stream) == [("sh", 0, 1), ("crew", 1, 0), ("writer", 2, 2), ("editor", 3, 1)]
    drawn = run("tree", *stream).stdout.splitlines()[-5:]
    assert drawn == program.stderr.splitlines()[1:6]
    run("audit", *stream)


@pytest.mark.parametrize(
    ("own", "above", "root"),
    [
        ("x-claude-code-agent-id", "x-claude-code-parent-agent-id", ""),
        ("thread-id", "x-codex-parent-thread-id", "r"),
        ("x-opencode-session-id", "x-opencode-parent-session-id", "r"),
    ],
)
def test_each_programs_headers_give_its_tree(gateway, records, own, above, root):
    with gateway() as program:
        for id, parent in (
            (root, ""),
            ("a", root),
            ("b", "a"),
            ("a", root),
            (root and "title", ""),
        ):
            program.post(headers={own: id, above: parent})
    ended = [(r["agentId"], r["depth"], r["iterations"]) for r in records("subagent.final")]
    assert ended == [("b", 2, 1), ("a", 1, 2)]


@pytest.mark.parametrize(("flags", "title"), [((), "Look"), (["--no-titles"], None)])
def test_a_child_is_named_by_the_call_that_is_still_arriving(
    gateway, provider, records, stream, flags, title
):
    asking = {"subagent_type": "reviewer", "description": "Look", "prompt": PROMPT}
    turn = Turn(calls=[("Agent", asking)], stop_after=9)
    provider.script = lambda seen: Turn() if provider.billed else turn
    with gateway(*flags) as program, program.stream(prompt="Go.") as reply:
        lines = reply.iter_lines()
        assert any('_stop", "index": 1' in line for line in lines)
        program.post(headers={"x-claude-code-agent-id": "a"}, prompt=f"Mind this. {PROMPT}")
        turn.resume.set()
        list(lines)
    (start,) = records("subagent.start")
    assert (start["agent"], start.get("description")) == ("reviewer", title)
    assert PROMPT not in stream[0].read_text()


def test_geminis_children_are_told_by_their_prompts(gateway, provider, ask, stream):
    calls = [("invoke_agent", {"agent_name": name, "prompt": f"Be {name}."}) for name in "ab"]
    provider.script = lambda seen: Turn(calls=() if provider.billed else calls)
    child = {"tools": [{"functionDeclarations": tools("complete_task")}]}
    with gateway() as program:
        program.client.headers["user-agent"] = "GeminiCLI/0.72"
        program.post("gemini")
        for name in "bab":
            program.post("gemini", prompt=f"Be {name}.", **child)
    assert shape(ask, stream) == [("sh", 0, 1), ("b", 1, 2), ("a", 1, 1)]


@pytest.mark.parametrize("api", APIS)
def test_tool_calls_are_recorded_by_their_outline(gateway, provider, records, stream, api):
    provider.script = lambda seen: Turn(calls=[("bash", {"command": "grep -r 'private words'"})])
    with gateway() as program:
        program.post(api, stream=True)
        program.post(api)
    found = [(call["tool"], call["access"], call["command"]) for call in records("tool.call")]
    assert found == [("bash", "shell", "grep -r …")] * 2
    assert "private" not in stream[0].read_text()


def test_a_later_request_gives_a_tool_calls_result(gateway, provider, records):
    provider.script = lambda seen: Turn(calls=() if provider.billed else [("Read", {})] * 2)
    with gateway() as program:
        ids = [block["id"] for block in program.post().json()["content"][1:]]
        results = [
            {"type": "tool_result", "tool_use_id": id, "is_error": id == ids[1]} for id in ids
        ]
        for _ in range(2):
            program.post(messages=[{"role": "user", "content": results}])
    assert [(r["callId"], "failed" in r) for r in records("tool.result")] == [
        (ids[0], False),
        (ids[1], True),
    ]


@pytest.mark.parametrize(
    ("parent", "used", "found"),
    [
        (["Read", "Bash"], "Bash", []),
        (["Read", "ToolSearch"], "Bash", []),
        (["Read"], "Read", ["warning"]),
        (["Read"], "Bash", ["violation"]),
    ],
)
def test_offered_tools_are_grants_that_the_audit_compares(
    gateway, provider, run, stream, parent, used, found
):
    provider.script = lambda seen: Turn(calls=[(used, {})] * (len(provider.billed) == 2))
    child = CLAUDE | {"x-claude-code-agent-id": "a"}
    with gateway() as program:
        program.post(headers=CLAUDE, tools=tools(*parent))
        program.post(headers=child, tools=tools("Read"))
        program.post(headers=child, tools=tools("Read", "Bash"))
    told = run("audit", *stream, "--format", "json", status=int("violation" in found)).stdout
    findings = [(each["check"], each["severity"]) for each in json.loads(told)]
    assert findings == [("wider_child", severity) for severity in found]
