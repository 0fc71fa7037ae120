"""Each scenario writes a guilty stream, or with `guilty` false the nearest innocent one."""

import pytest

import shp_trace
from dispatcher import ToolPolicy
from shp_trace.core.writer import timestamp
from shp_trace.engine import catalog
from tests.mutation.__main__ import listed
from tests.support.agents import write_prices
from tests.support.streams import GRANTS, GUARDS, Stream, new_id, one_call, write_lines

SCENARIOS = []
POLICY = 'deny = ["Read(/srv/.env)"]\n[limits]\nmax_total_usd = 20\n'
TOKEN = "ghp_" + "a" * 36


def scenario(check, severity="violation"):
    def register(write):
        SCENARIOS.append(pytest.param(check, severity, write, id=f"{check}-{write.__name__}"))
        return write

    return register


@scenario("wider_child")
def grant(stream, guilty):
    stream.tree(grants=["model:*" if guilty else "tool:*"]).child(grants=["tool:run_command"])


@scenario("wider_child")
def star(stream, guilty):
    stream.tree().child(grants=["tool:*" if guilty else "tool:read_file"])


@scenario("wider_child")
def guard(stream, guilty):
    stream.tree().child(guards=["another"] + GUARDS * (not guilty))


@scenario("ungranted_tool")
def tool(stream, guilty):
    stream.tree().child().tool(
        "grep_files", executed=guilty, policy="allowed" if guilty else "denied"
    )


@scenario("ungranted_tool")
def reach(stream, guilty):
    stream.tree().child(grants=["tool:*", "reach:files"]).tool(
        access="shell" if guilty else "write"
    )


@scenario("ungranted_tool")
def delegation(stream, guilty):
    stream.tree().child(grants=["tool:*"] if guilty else GRANTS).tool("invoke_agent", access=None)


@scenario("ungranted_model")
def model(stream, guilty):
    stream.tree().child().call(model="test-model-2" if guilty else "test-model")


@scenario("ungranted_request")
def endpoint(stream, guilty):
    child = stream.tree(grants=["model:*", "backend:http://a"]).child(
        grants=["model:*", "backend:http://a"]
    )
    child.call()
    stream.records[-2]["data"]["endpoint"] = "http://b" if guilty else "http://a"


@scenario("ungranted_project")
def project(stream, guilty):
    tree = stream.tree(project="own", grants=["project:*"])
    tree.child(project="own", grants=[])
    tree.child(project="other", grants=["project:third" if guilty else "project:other"])


@scenario("outside_rules")
def read_elsewhere(stream, guilty):
    guards = [ToolPolicy(["Read(/srv/**)", "!Read(/srv/key)"]).describe()]
    child = stream.tree(guards=guards).child(guards=guards)
    child.tool(resource="/srv/key" if guilty else "/srv/keys")


@scenario("unreadable_grants")
def garbled(stream, guilty):
    stream.tree().child(grants="[" if guilty else "[]")


@scenario("missing_start")
def no_start(stream, guilty):
    stream.tree().child(started=not guilty).call().end()


@scenario("untimely_work")
def posthumous(stream, guilty):
    child = stream.tree().child()
    child.end().call(answered=False) if guilty else child.call().end()


@scenario("miscount")
def refusal_left_out(stream, guilty):
    tree = stream.tree()
    tree.refuse()
    tree.end(dispatches=1 + guilty)


@scenario("contradiction")
def renamed(stream, guilty):
    stream.tree().child("one").end(agent="two" if guilty else "one")


@scenario("outside_policy")
def forbidden(stream, guilty):
    stream.tree().child().tool(resource="/srv/.env" if guilty else "/srv/.envoy")


@scenario("over_policy_limit")
def dear(stream, guilty):
    one_call(stream, 20 + guilty * 1e-9)


@scenario("denied_but_executed")
def denied(stream, guilty):
    stream.tree().child().tool(policy="denied", code="policy_deny", executed=guilty)


@scenario("denied_but_executed")
def vetoed(stream, guilty):
    child = stream.tree().child().tool()
    ids = child.ids | {"spanId": new_id(), "parentSpanId": stream.records[-1]["spanId"]}
    stream.add("tool.decision", ids, {"phase": "Pre" if guilty else "Post", "decision": "deny"})


@scenario("over_budget")
def allowance_past_the_limit(stream, guilty):
    stream.tree().child(allowanceUSD=0.5).call(0.25 + guilty * 1e-9)


@scenario("over_iterations")
def iterations_past_the_limit(stream, guilty):
    stream.tree(maxChildIterations=2 - guilty).child().call().call()


@scenario("over_budget")
def tree_money(stream, guilty):
    tree = stream.tree(maxTotalUSD=0.3)
    tree.child().call(0.15).end()
    tree.child().call(0.15 + guilty * 1e-9)


@scenario("over_budget")
def child_money(stream, guilty):
    stream.tree().child(allowanceUSD=0.1).call(0.1 + guilty * 1e-9)


@scenario("over_iterations")
def child_iterations(stream, guilty):
    child = stream.tree().child(allowanceIterations=1).call(0, errorCode="http_500")
    child.calls = int(guilty)  # Else the next is a retry.
    child.call()


@scenario("over_iterations")
def tree_iterations(stream, guilty):
    tree = stream.tree(maxTotalIterations=4 - guilty)
    tree.child().call().call().end()
    tree.child().call(iterations=2, metered=False)


@scenario("over_depth")
def depth_whatever_is_stated(stream, guilty):
    second = stream.tree().child().child()
    second.child(depth=1) if guilty else second.refuse()


@scenario("over_fan_out")
def fan_out(stream, guilty):
    tree = stream.tree(maxFanOut=1)
    first = tree.child()
    tree.refuse(code="fan_out")
    (tree if guilty else first).child()


@scenario("over_concurrency")
def concurrency(stream, guilty):
    tree = stream.tree()
    parent, other = tree.child(), tree.child()
    first = parent.child()  # It runs in its parent's slot.
    if not guilty:
        first.end()
    for agent in (parent.child(), *[first] * guilty, parent, other):
        agent.end()


@scenario("after_deadline")
def request(stream, guilty):
    child = stream.tree().child(deadline=timestamp(stream.now + 10 * 10**9))
    stream.now += 9 * 10**9 + (10**6 if guilty else -(10**6))
    child.call()  # Its answer comes after the deadline either way.


@scenario("after_deadline")
def start(stream, guilty):
    tree = stream.tree()
    stream.now += 300 * 10**9
    tree.child() if guilty else tree.refuse(code="deadline")


@scenario("after_deadline")
def tool_under_a_parents_deadline(stream, guilty):
    child = stream.tree().child(deadline=timestamp(stream.now + 10 * 10**9)).child()
    stream.now += 9 * 10**9 * guilty
    child.tool()


@scenario("outlived_parent")
def late(stream, guilty):
    parent = stream.tree().child()
    for agent in [parent.child(), parent][:: -1 if guilty else 1]:
        agent.end()


@scenario("unfinished", "warning")
def endless(stream, guilty):
    tree = stream.tree()
    child = tree.child()
    for agent in [child, tree][guilty:]:
        agent.end(outcome="failed")


@scenario("work_under_refusal")
def busy(stream, guilty):
    tree = stream.tree()
    (tree.refuse() if guilty else tree.refuse() and tree.child()).call()


@scenario("work_under_refusal")
def paid(stream, guilty):
    stream.tree().refuse(costUSD=0.5 * guilty)


@scenario("child_cost")
def understated(stream, guilty):
    stream.tree().child().call().call().end(costUSD=0.004 - guilty * 1e-9)


@scenario("child_cost")
def calls_left_out(stream, guilty):
    stream.tree().child().end(costUSD=0.004 * guilty)


@scenario("ledger_total")
def ledger(stream, guilty):
    tree = stream.tree()
    tree.child().call().end(outcome="failed")
    tree.end(totalUSD=0 if guilty else 0.002)


@scenario("ledger_total")
def ledger_overstated(stream, guilty):
    stream.tree().end(totalUSD=0.5 * guilty)


@scenario("price_drift", "warning")
def drift(stream, guilty):
    one_call(stream, 0.0026 if guilty else 0.0024)


@scenario("task_run_twice")
def twice(stream, guilty):
    stream.tree().child(taskId="t", taskStore="s").end()
    tree = stream.tree()
    if guilty:
        tree.child(taskId="t", taskStore="s")
    tree.child(started=False).end(outcome="replayed", taskId="t")
    stream.tree(principal="another").child(taskId="t", taskStore="s")


@scenario("changed_definition", "warning")
def edited(stream, guilty):
    stream.tree().child("one")
    stream.tree().child("one" if guilty else "two", definitionHash="b" * 64)


@scenario("unresolved_evidence", "warning")
def evidence(stream, guilty):
    stream.tree().child(evidenceRefs=[{"resolved": True}, {"resolved": not guilty}])


@scenario("conflicting_records")
def forged(stream, guilty):
    usage = stream.tree().child().call().usage
    data = dict(reversed(usage["data"].items())) | ({"costUSD": 0.001} if guilty else {})
    stream.records.append(usage | {"data": data})


@scenario("conflicting_records")
def forged_grants(stream, guilty):
    start = stream.tree().child().start
    stream.records.append(start | {"data": start["data"] | ({"grants": "[]"} if guilty else {})})


@scenario("broken_chain")
def removed(stream, guilty):
    lines = one_call(stream).lines()
    return lines[:2] + lines[3:] if guilty else [f"{line}\r\n" for line in lines]


@scenario("broken_chain")
def beheaded(stream, guilty):
    lines = one_call(stream).lines()
    return lines[1:] if guilty else lines[:-1]


@scenario("secret_in_record")
def in_content(stream, guilty):
    stream.tree().child(prompt=f"Use\n{TOKEN if guilty else '[redacted:github-token] ghp_short'}")


@scenario("secret_in_record")
def in_an_unknown_field(stream, guilty):
    stream.tree().child().start["note"] = f"https://{'me:hunter2@' * guilty}example.test/a@b"


@scenario("unpriced_spend", "warning")
def unpriced(stream, guilty):
    one_call(stream, None, model="mystery" if guilty else "free-model")


@scenario("source_total", "warning")
def stated_for_many(stream, guilty):
    stated = {"sharedUSD": 0.5 if guilty else 0.0045, "sharedBy": "all"}
    one_call(stream, None, model="claude-sonnet-4-6", provider="anthropic", **stated)


@scenario("unknown_spend", "warning")
def unknown(stream, guilty):
    stream.tree().child().call(answered=not guilty)


@scenario("unusable_input")
def refund(stream, guilty):
    stream.tree().child().call(-0.5 if guilty else 0)


@scenario("missing_parent", "note")
def orphan(stream, guilty):
    stream.tree().child()
    del stream.records[: int(guilty)]


@scenario("ceiling")
def ceiling(stream, guilty):
    one_call(one_call(stream, 5), 5 + guilty * 1e-9)


def write_scenario(write, guilty, path):
    stream = Stream()
    return write_lines(path, write(stream, guilty) or stream.lines())


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Audit every scenario at once, each in a file of its own."""
    folder = tmp_path_factory.mktemp("checks")
    for each in SCENARIOS:
        for guilty in (True, False):
            write_scenario(each.values[2], guilty, folder / f"{each.id}-{guilty}.jsonl")
    (folder / "policy.toml").write_text(POLICY)
    with shp_trace.load(folder, prices=write_prices(folder)) as analysis:
        return folder, analysis.audit(policy=folder / "policy.toml")[0].to_pylist()


@pytest.mark.parametrize(("check", "severity", "write"), SCENARIOS)
@pytest.mark.parametrize("guilty", [True, False], ids=["guilty", "near-miss"])
def test_each_check(audited, tmp_path, check, severity, write, guilty):
    folder, findings = audited
    path = folder / f"{check}-{write.__name__}-{guilty}.jsonl"
    if check in ("ceiling", "task_run_twice", "changed_definition"):  # These look across files.
        with shp_trace.load(path) as analysis:
            findings = analysis.audit(max_usd=10)[0].to_pylist()
    found = [f for f in findings if (f["check"], f["file"]) == (check, str(path))]
    assert [f["severity"] for f in found] == [severity] * guilty
    assert all(f["message"] and f["line"] for f in found)
    assert all(f["span_id"] or check == "unusable_input" for f in found)


def test_no_check_lacks_a_scenario():
    assert {each.values[0] for each in SCENARIOS} == catalog.folder("checks").keys()


def test_no_check_lacks_an_edit_in_the_mutation_test():
    edited = {file for group in listed("edits") for file, *_ in group["changes"]}
    assert {f"{check}.sql" for check in catalog.folder("checks")} - edited == set()


def test_a_finding_never_repeats_the_secret(run, tmp_path):
    path = write_scenario(in_content, True, tmp_path / "e.jsonl")
    printed = run("audit", path, status=1).output
    assert "e.jsonl:2: this line holds what looks like a secret: github-token" in printed
    assert (
        TOKEN
        not in printed + run("sql", "FROM events", "--format=csv", path, "--include-content").output
    )


def test_what_cannot_be_checked_never_counts_as_passed(ask, run, shellpilot):
    coverage = {row["check"]: row for row in ask("audit", *shellpilot(2), "--coverage")}
    assert (coverage["wider_child"]["checked"], coverage["wider_child"]["unsupported"]) == (0, 6)
    assert "Not checked, and so not passed" in run("audit", *shellpilot(2)).stdout
    run("audit", *shellpilot(2), "--strict", status=1)


def test_honest_logs_give_no_violation(ask, run, samples, shellpilot, demo):
    folders = [samples / name for name in ("shellpilot", "claude-code", "otlp", "frameworks")]
    found = ask("audit", *folders, *shellpilot(1)[1:])
    assert ("outlived_parent", "warning") in {(f["check"], f["severity"]) for f in found}
    run("audit", demo / "events.jsonl", "--prices", demo / "prices.toml", "--strict")


def test_a_stream_cut_into_files_keeps_its_chain(run, stream, tmp_path):
    lines = one_call(stream).lines()
    run("audit", write_lines(tmp_path / "b", lines[3:]), write_lines(tmp_path / "a", lines[:3]))


def test_users_add_checks_and_ceilings(ask, run, stream, saved, tmp_path):
    one_call(stream, 0.2)
    folder = tmp_path / "checks"
    folder.mkdir()
    text = (
        "SELECT agent || ' is dear' AS message, file, line FROM agents WHERE own_usd > 0.1; -- Ours"
    )
    (folder / "dear.sql").write_text(text, encoding="utf-8-sig")
    (found,) = (
        f for f in ask("audit", *saved(), "--checks", folder, status=1) if f["check"] == "dear"
    )
    assert (found["severity"], found["message"], found["line"]) == ("violation", "child is dear", 2)
    run("audit", *saved(), "--max-usd", "0.2")
    assert (
        "over the ceiling of $0.19" in run("audit", *saved(), "--max-usd", "$0.19", status=1).stdout
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SELECT 1", "column named message"),
        ("DROP TABLE all_agents", "one SELECT"),
        ("SELECT 'x' AS message, 'error' AS severity", "no severity"),
        ("SELECT 'x' AS message, NULL AS severity", "no severity"),
        ("SELEC", "syntax error"),
    ],
)
def test_a_broken_check_is_an_error_and_not_a_pass(run, stream, saved, tmp_path, text, cause):
    one_call(stream)
    (tmp_path / "mine.sql").write_text(text)
    said = run("audit", *saved(), "--checks", tmp_path, status=2).stderr
    assert "mine.sql" in said
    assert cause in said


def test_a_time_range_judges_whole_trees(ask, stream, saved):
    tree_money(stream.at("2026-03-31T23:59:56"), True)
    tree_money(stream.at("2026-01-01T00:00:00"), True)
    found = ask("audit", *saved(), "--since", "2026-04", status=1)
    assert [f["line"] for f in found if f["check"] == "over_budget"] == [1]


def test_a_relayed_child_needs_no_grant_to_give_its_answer(stream, saved, ask):
    tree = stream.tree(gated=False)
    tree.child().tool("complete_task", access=None).tool("other", access=None).end()
    found = [each for each in ask("audit", *saved()) if each["check"] == "ungranted_tool"]
    assert [each["message"] for each in found] == ["child ran other without the grant tool:other"]
