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
