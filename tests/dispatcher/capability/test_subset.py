from dataclasses import replace

import pytest

from dispatcher import Capability, DecisionControl, ExecutionContract, RedactionPolicy, ToolPolicy
from tests.support.agents import records, write_agent

POLICY = ToolPolicy(["Read(/srv/**)"])
PARENT = Capability(
    tools=["read_file"],
    reach=["files"],
    models=["test-model"],
    backend="http://127.0.0.1:9/v1",
    policies=[POLICY],
    controls=[DecisionControl(pre=lambda call: None)],
    contract=ExecutionContract(lambda call: None),
    redaction=RedactionPolicy([r"Ticket(TKT-\d+)"], ["SOME_KEY"]),
)
RESTRICTED = replace(
    PARENT, policies=[ToolPolicy(["Read(/srv/**)"], profile="RestrictedUnattended")]
)


@pytest.mark.parametrize(
    ("code", "changes"),
    [
        ("tool", {"tools": ["read_file", "run_command"]}),
        ("tool", {"tools": ["*"]}),
        ("switch_cleared", {"reach": ["files", "terminal"]}),
        ("grant", {"reach": ["files", "private_network"]}),
        ("grant", {"reach": ["files", "unredacted"]}),
        ("model", {"models": ["*"]}),
        ("project", {"projects": ["another"]}),
        ("target", {"targets": ["another/project"]}),
        ("backend", {"backend": "http://127.0.0.1:10/v1"}),
        ("policy_dropped", {"policies": []}),
        ("policy_swapped", {"policies": [ToolPolicy(["Read(/srv/a)"])]}),
        ("policy_rule", {"policies": [POLICY, ToolPolicy(["Read(/etc/**)"])]}),
        ("control_dropped", {"controls": []}),
        ("control_swapped", {"controls": [DecisionControl(pre=lambda call: None)]}),
        ("contract_dropped", {"contract": None}),
        ("contract_swapped", {"contract": ExecutionContract(lambda call: None)}),
        ("redaction_dropped", {"redaction": RedactionPolicy()}),
        ("redaction_rule", {"redaction": RedactionPolicy([], ["SOME_KEY"])}),
        ("redaction_env", {"redaction": RedactionPolicy([r"Ticket(TKT-\d+)"])}),
    ],
)
def test_a_request_to_widen_is_refused_and_recorded(new_tree, agent, events, code, changes):
    with new_tree(capability=PARENT) as tree:
        result = tree.dispatch(
            agent, "Go.", invoker=pytest.fail, capability=replace(PARENT, **changes)
        )
    assert (result.outcome, result.code) == ("refused", code)
    assert [r["data"]["code"] for r in records(events) if r["type"].startswith("sub")] == [code]
    assert "TKT" not in events.read_text()


def test_a_child_cannot_loosen_the_profile(new_tree, agent):
    looser = RESTRICTED.narrow(policy=ToolPolicy(["Read(/srv/a)"], profile="Legacy"))
    with new_tree(capability=RESTRICTED) as tree:
        assert tree.dispatch(agent, "Go.", invoker=pytest.fail, capability=looser).code == "profile"


def test_a_callers_tools_cannot_widen_the_definitions(new_tree, tmp_path):
    agent = write_agent(tmp_path, front="tools: read_file")
    with new_tree() as tree:
        assert tree.dispatch(agent, "Go.", invoker=pytest.fail, tools=["grep_files"]).code == "tool"


def test_narrowing_holds_for_descendants_and_delegate_is_never_inherited(new_tree, agent):
    results = []

    def parent(request):
        for options in ({}, {"tools": ["read_file"]}, {"allow_delegation": True}):
            results.append(
                request.dispatch(agent, "Go.", invoker=lambda _: "", metered=True, **options)
            )

    narrower = PARENT.narrow(policy=ToolPolicy(["Read(/srv/a/**)"]), tools=[])
    with new_tree(capability=PARENT) as tree:
        first = tree.dispatch(agent, "Go.", invoker=parent, metered=True, capability=narrower)
    assert [result.code for result in results] == [None, "tool", "delegate"]
    assert results[0].guards == first.guards > PARENT.guards
    assert "delegate" not in first.grants


@pytest.fixture
def child_of(new_tree, tmp_path):
    """Dispatch under a parent, and give the result with the data of its final record."""

    def run(parent=PARENT, front="", functions=(), **options):
        agent = write_agent(tmp_path, front=front)
        with new_tree(capability=parent, functions=functions) as tree:
            result = tree.dispatch(agent, "Go.", **{"invoker": lambda _: ""} | options)
        return result, records(tmp_path / "events.jsonl", "subagent.final")[-1]["data"]

    return run


def granted(result, kind):
    return {grant.partition(":")[2] for grant in result.grants if grant.startswith(f"{kind}:")}


@pytest.mark.parametrize(
    ("parent", "changes", "asked", "limit"),
    [
        (PARENT, {"tools": ["b", "a"]}, "tool:a tool:b", "tool:read_file"),
        (PARENT, {"projects": ["a"]}, "project:a", "none"),
        (PARENT, {"backend": "http://a.test"}, "http://a.test", PARENT.backend),
        (Capability(), {"backend": "http://a.test"}, "http://a.test", "none"),
        (PARENT, {"controls": []}, "none", "the decision control"),
        (PARENT, {"policies": [ToolPolicy()]}, "another tool policy", "the tool policy"),
        (PARENT, {"contract": None}, "none", "the execution contract"),
        (PARENT, {"policies": [POLICY, ToolPolicy(["Shell(rm)"])]}, "Shell(rm)", "Read(/srv/**)"),
        (
            RESTRICTED,
            {"policies": [*RESTRICTED.policies, ToolPolicy(profile="Legacy")]},
            "Legacy",
            "RestrictedUnattended",
        ),
        (
            PARENT,
            {"redaction": RedactionPolicy([r"Ticket(TKT-\d+)"])},
            "none",
            RedactionPolicy(env=["SOME_KEY"]).describe()[0],
        ),
        (Capability(), {"contract": ExecutionContract(None)}, "none", "an execution contract"),
    ],
)
def test_a_refusal_records_what_was_asked_and_what_was_held(
    child_of, parent, changes, asked, limit
):
    result, final = child_of(parent, capability=replace(parent, **changes))
    assert (final["asked"], final["limit"]) == (asked, limit)
    assert result.code and result.reason.endswith(".") and "None" not in result.reason


def test_a_parent_that_may_not_delegate_cannot_hand_that_on(child_of):
    result, final = child_of(Capability(delegate=False), allow_delegation=True)
    assert (result.code, final["asked"], final["limit"]) == ("delegate", "delegate", "none")
    assert "delegate" in result.reason
    assert "delegate" in child_of(allow_delegation=True)[0].grants


ABC = Capability(tools=["a", "b", "c"], models=["a", "b", "c"])


@pytest.mark.parametrize(
    ("parent", "front", "options", "tools"),
    [
        (ABC, "", {}, "abc"),
        (ABC, "tools: ['*']", {}, "abc"),
        (ABC, "tools: [a, b, invoke_agent]", {}, "ab"),
        (ABC, "tools: []", {}, ""),
        (ABC, "disallowedTools: [a]", {}, "bc"),
        (ABC, "tools: [a, b]", {"tools": ["b"]}, "b"),
        (ABC, "", {"capability": ABC.narrow(tools=["a", "b"]), "tools": ["a"]}, "a"),
        (ABC, "", {"capability": ABC.narrow(tools=["c"])}, "c"),
        (Capability(), "tools: [Read]", {}, ["Read"]),
    ],
)
def test_the_parent_the_definition_and_the_caller_each_only_remove(
    child_of, parent, front, options, tools
):
    assert granted(child_of(parent, front, **options)[0], "tool") == set(tools)


@pytest.mark.parametrize(
    ("front", "options", "holder"),
    [
        ("tools: [z]", {}, "its parent"),
        ("tools: [a]", {"tools": ["z"]}, "its parent"),
        ("tools: [a]", {"tools": ["b"]}, "its definition"),
        ("disallowedTools: [b]", {"tools": ["b"]}, "its definition"),
    ],
)
def test_a_tool_that_was_taken_away_is_refused_in_the_name_of_who_took_it(
    child_of, front, options, holder
):
    result, _ = child_of(ABC, front, **options)
    assert (result.code, f"which {holder} does not" in result.reason) == ("tool", True)


def test_a_disallowed_tool_is_taken_from_any_tool_under_either_name(child_of):
    front = "disallowedTools: [Bash, write_file]"
    tools = granted(child_of(Capability(), front, {"own": str})[0], "tool")
    assert {"own", "read_file"} <= tools and not {"*", "run_command", "write_file"} & tools


def test_claude_codes_names_stand_for_ours_unless_a_function_has_them(child_of):
    parent, front = Capability(backend=PARENT.backend), "tools: [Read, Grep, other]"
    options = {"invoker": None, "model": "test-model", "max_usd": "1e-9"}
    result, _ = child_of(parent, front, {"Grep": lambda: ""}, **options)
    assert granted(result, "tool") == {"read_file", "Grep", "other"}


@pytest.mark.parametrize(
    ("parent", "front", "models"),
    [
        (ABC, "models: [b, z]", "b"),
        (ABC, "models: ['*']", "abc"),
        (Capability(), "models: [b, z]", "bz"),
    ],
)
def test_a_childs_models_are_those_of_both_its_parent_and_its_file(child_of, parent, front, models):
    assert granted(child_of(parent, front)[0], "model") == set(models)
    refused, final = child_of(parent, front, model="y")
    assert (refused.code, final["asked"]) == ("model", "model:y")
    assert "its parent or its definition" in refused.reason


def test_the_first_of_several_reaches_gives_the_code(child_of):
    wider = PARENT.narrow(reach=["browsing", "unredacted"])
    assert child_of(capability=wider)[0].code == "switch_cleared"


def test_guards_can_be_added_and_a_backend_given_up(child_of):
    parent = replace(PARENT, contract=None)
    more = {"control": DecisionControl(print), "redaction": RedactionPolicy(env=["OTHER"])}
    asked = parent.narrow(backend=None, contract=PARENT.contract, **more)
    result, _ = child_of(parent, capability=asked)
    assert (result.guards, granted(result, "backend")) == (asked.guards, set())


def test_a_guard_cannot_be_put_before_the_parents(child_of):
    first = replace(PARENT, controls=[DecisionControl(print), *PARENT.controls])
    assert child_of(capability=first)[0].code == "control_swapped"
