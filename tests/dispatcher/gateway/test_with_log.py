"""A run's stream, read together with the log that its program kept."""

import pytest

import shp_trace
from tests.support.provider import Turn
from tests.support.transcripts import Thread, spawn, use

CLAUDE = {"user-agent": "claude-cli/2.1"}
ASKED = (
    ("Agent", {"subagent_type": "Plan", "prompt": "Look."}),
    ("Bash", {"command": "rm /a"}),
    ("Bash", {"command": "ls /b"}),
)
TREE = "SELECT agent, depth, calls, title FROM agents ORDER BY depth, agent"
TOOLS = "SELECT agent, tool, resource, code, executed FROM tool_calls ORDER BY tool, resource"


@pytest.fixture
def replies(gateway, provider):
    """A root that spawns a child, which asks for two commands."""
    provider.script = lambda seen: Turn(calls=ASKED[1:] if provider.billed else ASKED[:1])
    with gateway() as program:
        child = CLAUDE | {"x-claude-code-agent-id": "a1"}
        return [program.post(headers=each, prompt="Look.").json() for each in (CLAUDE, child)]


def transcript(replies, same_ids=True):
    blocks = [block for reply in replies for block in reply["content"] if "id" in block]
    ids = [block["id"] + "-own" * (not same_ids) for block in blocks]
    main = Thread().says(replies[0]["id"], spawn(ids[0], "Plan"), model="acme")
    main.gets(ids[0], toolUseResult={"status": "completed", "agentId": "a1"})
    main.add("custom-title", customTitle="Tidy up")
    uses = use(ids[1], **ASKED[1][1]), use(ids[2], **ASKED[2][1])
    child = Thread("a1").says(replies[1]["id"], *uses, model="acme")
    return main, child.gets(ids[1], True, toolDenialKind="permission-rule").gets(ids[2])


def rows(sql, *inputs):
    with shp_trace.load(*inputs) as loaded:
        return [tuple(row.values()) for row in loaded.sql(sql).to_pylist()]


@pytest.mark.parametrize("same_ids", [True, False])
def test_each_agent_and_tool_call_is_listed_once(replies, tmp_path, run, ask, provider, same_ids):
    both = tmp_path / "run.jsonl", tmp_path / "logs"
    main, child = transcript(replies, same_ids)
    main.says("refused", model="<synthetic>").lines[-1]["apiErrorStatus"] = 402
    main.write(both[1]), child.write(both[1])
    for each in both:
        run("ingest", each, "--store", tmp_path / "store")
    for inputs in both, [tmp_path / "store"]:
        assert rows(TREE, *inputs) == [("sh", 0, 1, "Tidy up"), ("Plan", 1, 1, "Looks.")]
        assert rows(TOOLS, *inputs) == [
            ("sh", "Agent", None, None, True),
            ("Plan", "Bash", "ls", None, True),
            ("Plan", "Bash", "rm", "permission_rule", False),
        ]
    assert [row["kind"] for row in ask("refusals", *both)] == ["tool", "call"]
    (policy := tmp_path / "policy.toml").write_text('deny = ["Shell(rm)"]')
    found = ask("audit", *both, "--policy", policy)
    assert [each["severity"] for each in found if each["check"] == "outside_policy"] == ["note"]
    run("convert", *both, "-o", tmp_path / "spans.json")
    for inputs in both, [tmp_path / "spans.json"]:
        assert rows("SELECT total_usd, certainty FROM totals", *inputs) == [
            (provider.bill, "exact")
        ]


@pytest.mark.parametrize("more", ["call", "child"])
def test_a_conversation_that_has_more_than_the_run_stays(replies, tmp_path, more):
    main, child = transcript(replies)
    if more == "call":
        main.says("msg_of_a_later_day", model="unlisted")
    else:
        main.says(replies[0]["id"], spawn("toolu_lost", "Explore", "Other."), model="acme")
    main.write(tmp_path / "logs"), child.write(tmp_path / "logs")
    sql = "SELECT trees, certainty FROM summary"
    assert rows(sql, tmp_path / "run.jsonl", tmp_path / "logs") == [(2, "at_least")]
