"""What a reply of `invoke_agent` tells its caller, and what the caller can do with that."""

import json

import pytest

from dispatcher import Tree
from tests.support.agents import records, write_agent
from tests.support.model_server import Response, completion, scripted, tool_call

DELEGATES = {"allow_delegation": True}
PROJECT, BRANCH = (f"{digit * 8}-1111-1111-1111-111111111111" for digit in "ab")
ON_THE_BRANCH = {"source_target_kind": "preview_branch", "target_branch_id": BRANCH}


def invoking(**arguments):
    fresh = {"prompt": "Help.", "context_mode": "fresh"}
    return completion("My plan.", tool_call("invoke_agent", fresh | arguments))


def last_reply(received):
    return json.loads(received.body["messages"][-1]["content"])


@pytest.fixture
def host(tmp_path, prices):
    """A tree whose agents are the files in a folder."""
    write_agent(tmp_path / "agents", "helper")
    write_agent(tmp_path / "branch/agents", "scout", "tools: read_file", "Only here.")
    write_agent(tmp_path / "branch/agents", "greedy", "tools: run_command")

    def make(more=""):
        (tmp_path / "config.toml").write_text(f"""
            prices = "prices.toml"
            state = "tasks.db"
            project = "{PROJECT}"
            agents_folder = "agents"
            projects.{PROJECT}.folder = "."
            projects.{PROJECT}.preview_branches.{BRANCH} = "branch"
            {more}
        """)
        return Tree.from_config(tmp_path / "config.toml", parent_id="host")

    return make


def invoke(tree, **arguments):
    """Give the reply, and the request that the child got."""
    seen = [None]

    def invoker(request):
        seen.append(request)
        return "Forty."

    arguments = {"prompt": "Go."} | arguments
    reply = tree.delegation.call("invoke_agent", arguments, invoker=invoker, metered=True)
    return json.loads(reply.text), seen[-1]


def test_every_id_in_a_reply_works_as_evidence_in_the_next_call(turn, events):
    def cites_the_reply(received):
        reply = last_reply(received)
        refs = [
            {"run_id": reply["run_id"], "result_path": "$.answer"},
            {"id": reply["run_id"], "result_path": "answer"},
            {"message_id": reply["message_id"]},
            {"message_id": "task"},
        ]
        return invoking(evidence_refs=refs)

    replies = invoking(), completion("Forty."), cites_the_reply, *[completion("Done.")] * 2
    with scripted(*replies) as server:
        assert turn(server, DELEGATES).completed
    handed = server.received[3].body["messages"][-1]["content"].splitlines()[1]
    assert [each["value"] for each in json.loads(handed)] == ["Forty.", "Forty.", "My plan.", "Go."]
    recorded = records(events, "subagent.start")[-1]["data"]["evidenceRefs"]
    assert [each["resolved"] for each in json.loads(recorded)] == [True] * 4
    assert "Forty." not in events.read_text()


def test_a_host_with_no_conversation_can_cite_its_own_children_and_no_others(host):
    with host() as other:
        foreign = invoke(other)[0]["run_id"]
    with host() as tree:
        done, refused = invoke(tree)[0], invoke(tree, tools=["run_command"])[0]
        refs = [
            {"run_id": done["run_id"], "result_path": "answer"},
            {"run_id": refused["run_id"], "result_path": "code"},
            {"run_id": foreign},
            {"run_id": done["run_id"], "tool_call_id": "inside_that_child"},
        ]
        evidence = invoke(tree, evidence_refs=refs)[1].evidence
    assert [each.get("value") for each in evidence] == ["Forty.", "tool", None, None]
    assert [each["resolved"] for each in evidence] == [True, True, False, False]


def test_a_replay_names_its_run_and_both_ids_are_evidence_after_a_restart(host):
    with host() as tree:
        first = invoke(tree, task_id="t")[0]
    with host() as tree:
        replay = invoke(tree, task_id="t")[0]
        refs = [{"run_id": replay[key], "result_path": "answer"} for key in ("run_id", "replay_of")]
        evidence = invoke(tree, evidence_refs=refs)[1].evidence
    assert "replay_of" not in first
    assert (replay["outcome"], replay["replay_of"]) == ("replayed", first["run_id"])
    assert [each["value"] for each in evidence] == ["Forty."] * 2


@pytest.mark.parametrize(
    ("limits", "asked", "used", "limit"),
    [
        ("", 11, 10, "max_child_iterations"),
        ("", 10**30, 10, "max_child_iterations"),
        ("limits.max_total_iterations = 4", 5, 4, "max_total_iterations"),
    ],
)
def test_a_reply_says_that_max_steps_was_lowered(host, limits, asked, used, limit):
    with host(limits) as tree:
        (change,) = invoke(tree, max_steps=asked)[0]["adjusted"]
        assert "adjusted" not in invoke(tree, max_steps=used)[0]
    assert (change["argument"], change["asked"], change["used"]) == ("max_steps", asked, used)
    assert limit in change["reason"]


@pytest.mark.parametrize(
    ("rejections", "used"),
    [([], 3072), ([Response({"error": "Unknown parameter: reasoning_effort"}, 400)], None)],
    ids=["lowered", "dropped"],
)
def test_a_reply_says_that_thinking_was_changed(turn, rejections, used):
    with scripted(invoking(thinking=50_000), *rejections, *[completion("Done.")] * 2) as server:
        assert turn(server, DELEGATES).completed
    (change,) = last_reply(server.received[-1])["adjusted"]
    assert (change["argument"], change["asked"], change["used"]) == ("thinking", 50_000, used)
    assert server.received[-2].body.get("thinking_budget_tokens") == used


def test_an_agent_that_exists_only_on_a_branch_is_listed_and_found_there(host):
    with host() as tree:
        listing = json.loads(tree.delegation.call("list_agents").text)
        found = invoke(tree, agent_id="scout", **ON_THE_BRANCH)[1]
        at_home = invoke(tree, agent_id="scout")[0]
    assert [agent["id"] for agent in listing["agents"]] == ["helper"]
    branch = listing["projects"][0]["targets"][1]
    assert [agent["id"] for agent in branch["agents"]] == ["greedy", "scout"]
    assert (found.definition.body, found.capability.tools) == ("Only here.", {"read_file"})
    assert "The choices are: helper." in at_home["error"]


def test_an_agent_on_a_branch_is_under_the_subset_law(host):
    with host() as tree:
        assert invoke(tree, agent_id="greedy", **ON_THE_BRANCH)[0]["code"] == "tool"
    with host("grants.targets = []") as tree:
        assert invoke(tree, agent_id="scout", **ON_THE_BRANCH)[0]["code"] == "target"
        assert "scout" not in invoke(tree, agent_id="nobody", **ON_THE_BRANCH)[0]["error"]
        assert "scout" not in tree.delegation.call("list_agents").text


def test_a_link_in_a_branchs_folder_cannot_lead_out_of_it(host, tmp_path):
    (tmp_path / "branch/agents/out.md").symlink_to(write_agent(tmp_path / "private", "out"))
    with host() as tree:
        reply, child = invoke(tree, agent_id="out", **ON_THE_BRANCH)
    assert ("error" in reply, child) == (True, None)
