import asyncio
import json
import sys
from decimal import Decimal

import jsonschema
import pytest
from mcp import Client, StdioServerParameters

from dispatcher import Tree
from tests.support.agents import records, write_agent
from tests.support.model_server import LoopbackServer, completion, scripted, tool_call

HOME, OTHER, BRANCH = (f"{digit * 8}-1111-1111-1111-111111111111" for digit in "abc")


@pytest.fixture
def configure(tmp_path, prices):
    for folder in ("", "main", "preview", "other"):
        write_agent(tmp_path / folder, body=f"I am from /{folder}.")
    write_agent(tmp_path, "picky")

    def write(url="http://127.0.0.1:9/v1", more=""):
        (tmp_path / "config.toml").write_text(f"""
            api_base = "{url}"
            model = "test-model"
            prices = "prices.toml"
            events = "events.jsonl"
            project = "{HOME}"
            default_agent = "helper"
            agents.helper.definition = "helper.agent.md"
            agents.picky = {{ definition = "picky.agent.md", models = ["test-model"] }}
            projects.{HOME}.folder = "."
            projects.{HOME}.main_branch = "main"
            projects.{HOME}.preview_branches.{BRANCH} = "preview"
            projects.{OTHER}.folder = "other"
            {more}
        """)
        return tmp_path / "config.toml"

    return write


@pytest.fixture
def invoke(configure):
    """Call the tool from a host's own loop. Give the reply, and the request that the child got."""

    def call(arguments, messages=(), more=""):
        seen = [None]
        with Tree.from_config(configure(more=more)) as tree:
            options = {"invoker": seen.append, "metered": True, "messages": list(messages)}
            reply = tree.delegation.call("invoke_agent", {"prompt": "Go."} | arguments, **options)
        return json.loads(reply.text), seen[-1]

    return call


def test_context_evidence_and_the_conversation_reach_the_child(invoke):
    asked = {"role": "assistant", "content": None, "tool_calls": [tool_call("query", {}, "c1")]}
    result = {"role": "tool", "tool_call_id": "c1", "content": '{"rows": [{"n": "forty"}, "rest"]}'}
    conversation = [{"role": "user", "content": "earlier words"}, asked, result]
    refs = [{"tool_call_id": "c1", "result_path": "$.rows[0].n"}, {"tool_call_id": "missing"}]
    arguments = {"context": {"ticket": "T-7"}, "evidence_refs": refs}
    _, fresh = invoke(arguments | {"context_mode": "fresh"}, conversation)
    text = json.dumps(fresh.messages)
    assert [word in text for word in ("T-7", "forty", "rest", "earlier words")] == [1, 1, 0, 0]
    assert [each["resolved"] for each in fresh.evidence] == [True, False]
    assert "earlier words" in json.dumps(invoke(arguments, conversation)[1].messages)


def test_tools_model_thinking_steps_and_delegation_are_the_childs(invoke, events):
    asked = {"tools": ["read_file"], "model": "free-model", "thinking": 2048, "max_steps": 3}
    _, child = invoke(asked | {"allow_delegation": True, "description": "A label"})
    offered = {schema["function"]["name"] for schema in child.tools.schemas()}
    assert offered == {"read_file", "invoke_agent", "list_agents"}
    assert (child.model, child.thinking) == ("free-model", 2048)
    start = records(events, "subagent.start")[0]["data"]
    assert (start["allowanceIterations"], start["description"]) == (3, "A label")


@pytest.mark.parametrize(
    ("arguments", "folder", "source"),
    [
        ({}, "", ""),
        ({"project_id": OTHER.upper()}, "other", ""),
        ({"runtime_target_kind": "main_branch"}, "main", ""),
        ({"source_target_kind": "preview_branch", "target_branch_id": BRANCH}, "", "preview"),
    ],
)
def test_targets_say_where_a_child_works_and_where_it_is_read_from(
    invoke, tmp_path, arguments, folder, source
):
    _, child = invoke(arguments)
    assert (child.folder, child.definition.body) == (tmp_path / folder, f"I am from /{source}.")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"tools": ["run_command"]}, "tool"),
        ({"agent_id": "picky", "model": "free-model"}, "model"),
        ({"project_id": OTHER}, "project"),
        ({"runtime_target_kind": "main_branch"}, "target"),
    ],
)
def test_what_is_not_granted_is_refused(invoke, arguments, code):
    reply, child = invoke(arguments, more=f'grants = {{ projects = ["{HOME}"], targets = [] }}')
    assert (reply["outcome"], reply["code"], child) == ("refused", code, None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"colour": "red"}, "colour"),
        ({"agent_id": "nobody"}, "helper, picky"),
        ({"thinking": True}, "thinking"),
        ({"max_steps": 0}, "max_steps"),
        ({"task_id": "no spaces"}, "task_id"),
        ({"idempotency_scope": "durable_task"}, "needs task_id"),
        ({"runtime_target_kind": "environment"}, "target_environment_id"),
    ],
)
def test_invalid_arguments_come_back_as_a_clear_error(invoke, arguments, cause):
    reply, child = invoke(arguments)
    assert cause in reply["error"]
    assert child is None


def test_calls_past_the_concurrency_limit_follow_their_siblings(ask, run, words, events):
    children = [tool_call("invoke_agent", {"prompt": f"Part {n}."}) for n in range(4)]
    with scripted(completion(None, *children), *[completion("Done.")] * 5) as server:
        run(*words(server, "--allow-delegation", "--max-concurrency", 2))
    assert ask("summary", events)["completed"] == 5
    run("audit", events)


def test_an_mcp_client_lists_and_calls_the_tools_under_one_budget(ask, run, configure, events):
    async def session(config):
        words = ["-m", "shp_trace", "mcp", "--config", str(config)]
        async with Client(StdioServerParameters(command=sys.executable, args=words)) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            jsonschema.validate({"prompt": "Go."}, tools["invoke_agent"].input_schema)
            calls = [
                ("list_agents", {}),
                ("invoke_agent", {}),
                *[("invoke_agent", {"prompt": "Go."})] * 4,
            ]
            return [await client.call_tool(*call) for call in calls]

    limits = "limits = { max_total_iterations = 3, max_fan_out = 1 }"
    with LoopbackServer(lambda _: completion("Done.")) as server:
        results = asyncio.run(session(configure(server.url, limits)))
    listing, invalid, *replies = (json.loads(result.content[0].text) for result in results)
    assert [agent["id"] for agent in listing["agents"]] == ["helper", "picky"]
    assert "prompt" in invalid["error"]
    assert [r.get("code") or r["answer"] for r in replies] == [*["Done."] * 3, "budget_iterations"]
    assert [result.is_error for result in results] == [False, True, False, False, False, True]
    assert records(events)[-1]["data"]["totalUSD"] == Decimal("0.0006")
    run("audit", events)
