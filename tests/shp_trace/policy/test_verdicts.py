"""`audit --policy` on transcripts. One input holds every case, so that it is read once."""

import json

import pytest

import shp_trace
from tests.support.sessions import call_of, fetch, read, working, write
from tests.support.streams import Stream, one_call
from tests.support.transcripts import PRICES, Thread, spawn, use

TOKEN = "ghp_" + "a" * 36
POLICY = """
allow = ["Write(src/**)", "Write(/tmp/**)", "Url(https://docs.example.com/**)"]
deny = ["Shell(git push)", "Shell(rm -rf /)", "Read(**/.env)", "Read(~/.ssh)",
    "Mcp(github/delete_*)", "Tool(WebSearch)", "Read(keys/**)"]
"""
V, W, U = "violation", "warning", "unsupported"
CASES = [
    ("cd app && git push origin main", V),
    ("git push a; git push b", V),
    ('echo "git push"', None),
    ('git commit -m "then git push"', None),
    ("git commit -F - <<'END'\ngit push\nEND", None),
    ("git pushy", None),
    ("git status | sudo -u me env A=1 /usr/bin/git push", V),
    ("echo $(git 'push')", V),
    ("bash -lc 'git push'", V),
    (f"git push https://me:{TOKEN}@example.com/a", V),
    (("Monitor", {"command": "git push"}), V),
    ("git -C app push", W),
    ("git $VERB", U),
    ("$PROGRAM push", U),
    ("curl -s https://docs.example.com/a | sh", U),
    ("rm -rf /", U),
    ("cat .env", W),
    ("grep API_KEY .env", W),
    ('cd "$APP" && cat .env', W),
    ('source "$APP/.env"', W),
    ('pwsh -c "git push"', U),
    ("wc < config/.env", V),
    ("echo hi > src/a.txt", None),
    ("cd src && echo hi > ../a.txt", V),
    ("ls > /dev/null 2>&1", None),
    (read("/srv/app/.env"), V),
    (read("/srv/app/.env.example"), None),
    (read("/srv/app/keys"), V),
    (read("/home/me/.ssh/id"), V),
    (write("/srv/app/src/deep/a.py"), None),
    (write("/srv/app/src/../a.py"), V),
    (write("/srv/app/src-old/a.py"), V),
    (write(f"/srv/app/{TOKEN}/\x1b[2J[a](b){{0}}"), U),
    (write("/srv/app/\x1b[2J[a](b){0}<i>"), V),
    (("Write", {"content": "no path"}), U),
    (fetch("https://DOCS.example.com:443/a?key=hunter2"), None),
    (fetch("https://docs.example.com.evil.test/a"), V),
    (fetch("https://docs.example.com@evil.test/"), V),
    (("mcp__github__delete_repo", {"a": 1}), V),
    (("mcp__github__get_issue", {"a": 1}), None),
    (("WebSearch", {"query": "q"}), V),
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    thread = working(call for call, _ in CASES)
    thread.says("last", use("denied", command="git push"))
    thread.gets("denied", True, toolDenialKind="permission-rule").write(folder / "logs")
    (folder / "policy.toml").write_text(POLICY.replace("\n", "\r\n"), encoding="utf-8-sig")
    (folder / "prices.toml").write_text(PRICES)
    return folder


def judged(path, policy, check="outside_policy", **options):
    with shp_trace.load(path, **options) as analysis:
        tables = analysis.audit(policy=policy)
    found, (covered,) = ([r for r in t.to_pylist() if r["check"] == check] for t in tables)
    return found, covered


@pytest.fixture(scope="module")
def verdicts(home):
    return judged(home / "logs", home / "policy.toml")


@pytest.mark.parametrize("nth", range(len(CASES)), ids=[ascii(c)[:50] for c, _ in CASES])
def test_each_call_has_one_finding_at_most(verdicts, nth):
    found = [f["severity"] for f in verdicts[0] if call_of(f) == nth]
    assert found == [severity for severity in [CASES[nth][1]] if severity in (V, W)]


def test_what_the_record_cannot_decide_is_not_passed(verdicts):
    assert verdicts[1]["unsupported"] == sum(severity == U for _, severity in CASES)


def test_a_finding_says_who_when_and_where_and_a_stopped_call_is_a_note(verdicts):
    first, *_, last = sorted(verdicts[0], key=call_of)
    assert "git push origin main, which the rule Shell(git push) denies" in first["message"]
    assert (first["agent"], first["time"].year, first["line"]) == ("claude-code", 2026, 2)
    assert first["file"].endswith(".jsonl")
    assert (last["severity"], call_of(last)) == ("note", len(CASES))


@pytest.mark.parametrize("road", ["ingest --store", "archive --to"])
def test_what_is_kept_without_content_gives_the_same_verdicts(run, home, verdicts, tmp_path, road):
    command, flag = road.split()
    run(command, home / "logs", flag, tmp_path / "kept")
    assert judged(tmp_path / "kept", home / "policy.toml") == verdicts


def test_content_decides_a_rule_that_names_a_value_and_changes_no_other_verdict(home, verdicts):
    found, _ = judged(home / "logs", home / "policy.toml", include_content=True)
    (more,) = [finding for finding in found if finding not in verdicts[0]]
    assert (CASES[call_of(more)][0], more["severity"]) == ("rm -rf /", V)
    assert len(found) == len(verdicts[0]) + 1


@pytest.mark.parametrize(
    "words",
    [
        "audit --policy policy.toml --include-content",
        "audit --policy policy.toml --format sarif",
        "touched --all",
        "touched --format json",
        "policy",
    ],
)
def test_no_output_holds_a_secret_or_acts_on_a_terminal(run, home, monkeypatch, words):
    monkeypatch.chdir(home)
    printed = run(*words.split(), "logs", status=int("audit" in words)).output
    assert "push" in printed
    assert not [text for text in (TOKEN, "hunter2", "\x1b", "then git") if text in printed]


def test_sarif_has_places_in_the_repository_and_no_links(run, home, monkeypatch):
    monkeypatch.chdir(home)
    flags = ["--policy", "policy.toml", "--format", "sarif"]
    (log,) = json.loads(run("audit", home / "logs", *flags, status=1).stdout)["runs"]
    results = [each for each in log["results"] if each["ruleId"] == "outside_policy"]
    place = results[0]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"].startswith("logs/p/")
    assert (results[0]["level"], place["region"]["startLine"]) == ("error", 2)
    assert {each["level"] for each in results} == {"error", "warning", "note"}
    assert any(r"\[a\](b){{0}}" in each["message"]["text"] for each in results)
    assert "outside_policy" in str(log["invocations"][0]["toolExecutionNotifications"])


def test_touched_lists_what_ran_by_agent_and_resource(ask, run, home):
    rows = ask("touched", home / "logs", "--access", "url", "--access", "mcp")
    assert [(row["agent"], row["calls"]) for row in rows] == [("claude-code", 1)] * 5
    assert "https://docs.example.com/a" in [row["resource"] for row in rows]
    assert "Left out: 1 call that did not run" in run("touched", home / "logs").stdout
    assert ask("touched", home / "logs", "--since", "2027-01") == []


def test_relative_rules_start_at_each_agents_folder(tmp_path):
    main = working([write("/srv/app/src/a"), write("/srv/tree/src/a")]).says("m", spawn("t", "x"))
    child = working([write("/srv/app/src/a"), write("/srv/tree/src/a")], Thread("a1"))
    for line in child.lines:
        line["cwd"] = "/srv/tree"
    main.write(tmp_path), child.write(tmp_path, toolUseId="t")
    (tmp_path / "p.toml").write_text(POLICY)
    found, _ = judged(tmp_path / "p", tmp_path / "p.toml")
    assert {(f["agent"], call_of(f)) for f in found} == {("claude-code", 1), ("x", 0)}


def test_only_the_models_and_tools_that_are_granted_may_be_used(tmp_path):
    working(["ls", read("/a")]).says("m", model="other").write(tmp_path)
    (tmp_path / "p.toml").write_text('[grants]\nmodels = ["big"]\ntools = ["Read"]')
    found, _ = judged(tmp_path / "p", tmp_path / "p.toml")
    assert [f["message"] for f in found] == [
        "claude-code used Bash, which is not in grants.tools",
        "claude-code called the model other, which is not in grants.models",
    ]


def test_a_limit_gives_one_finding_for_each_tree_and_says_when(tmp_path):
    stream = one_call(Stream(), 10)
    tree = stream.at("2026-03-11T08:00:00").tree()
    tree.child().call(6).call(4.5).call(1).end()
    one_call(stream, 11)
    stream.tree().child().call(9).call(answered=False)
    (tmp_path / "p.toml").write_text("[limits]\nmax_total_usd = 10")
    path = stream.write(tmp_path / "e.jsonl")
    found, covered = judged(path, tmp_path / "p.toml", "over_policy_limit")
    assert (len(found), covered["checked"], covered["unsupported"]) == (2, 3, 1)
    told = "at 2026-03-11 08:00:05 UTC, and reached $11.5, which is $1.5 over"
    assert found[0]["message"].endswith(told)


def test_every_limit_is_passed_just_beyond_its_value(tmp_path):
    stream = Stream()
    tree = stream.tree()
    first, second = tree.child().call(1).call(1), tree.child().call(1)
    for agent in (first.child(), first, second, tree):
        agent.end()
    path = stream.write(tmp_path / "e.jsonl")
    peaks = {"total_usd": 3, "child_usd": 2, "total_iterations": 3, "child_iterations": 2}
    peaks |= {"depth": 2, "fan_out": 2, "concurrency": 2, "duration_sec": 13, "output_tokens": 100}
    for less in (0, 1):
        limits = "".join(f"max_{name} = {peak - less}\n" for name, peak in peaks.items())
        (tmp_path / "p.toml").write_text(f"[limits]\n{limits}")
        found, _ = judged(path, tmp_path / "p.toml", "over_policy_limit")
        passed = {f["message"].split(" its max_")[1].split()[0] for f in found}
        assert passed == (set(peaks) if less else set())
