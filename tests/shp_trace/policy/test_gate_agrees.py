"""On random rules and calls, the verdict in SQL is the gate's, with which it shares no matching."""

import json
import random
import shlex

import pytest

import shp_trace
from dispatcher import Capability, ToolPolicy, Tree
from dispatcher.tools.command import RunCommand
from dispatcher.tools.fetch import FetchUrl
from tests.support.agents import records, write_agent

NAMES = ["a", "b", "ab", "a.b", ".env", "a b", "é", "a+(b)"]
WILD = ["*", "**", "a*", "*.b", "?", "*b"]
WORDS = ["push", "diff", "-f", "--all", "a b", "src/a", "it's", "*x"]
PROGRAMS = ["git", "git", "/usr/bin/git", "gitk", "ls"]
HOSTS = ["a.test", "b.a.test", "A.test", "a.test:8080", "a.test.b.test"]
POLICY_CODES = ("policy_deny", "policy_no_match")


def path(rng, names=NAMES):
    return "/".join(rng.choices(names, k=rng.randint(1, 3)))


def command(rng, most):
    return shlex.join([rng.choice(PROGRAMS), *rng.choices(WORDS, k=rng.randint(0, most))])


def rule(rng):
    host = rng.choice([*HOSTS, "*.a.test", "*.test"])
    start = rng.choice(["", "../", "**/"])
    return rng.choice(
        [
            f"{rng.choice(['Read', 'Write'])}({path(rng, NAMES[:5] + WILD)})",
            f"{rng.choice(['Read', 'Write'])}({start}{rng.choice(NAMES)}/**)",
            f"Shell({command(rng, 2)})",
            f"Url(https://{host}/{rng.choice(['**', path(rng, NAMES[:3] + WILD[:4])])})",
            f"Tool({rng.choice(['one', 'ONE', 't*', '*', 'o?e'])})",
        ]
    )


def call(rng):
    place = rng.choice(["", "", "", "../", "a/../", "./"]) + path(rng)
    url = f"https://{rng.choice(HOSTS)}/{path(rng, [*NAMES[:3], '..', '%61', 'a;x'])}?q=1"
    return rng.choice(
        [
            ("read_file", {"path": place}),
            ("create_directory", {"path": place}),
            ("run_command", {"command": command(rng, 3)}),
            ("fetch_url", {"url": url}),
            (rng.choice(["one", "two"]), {}),
        ]
    )


def one() -> str:
    """Do nothing."""
    return ""


@pytest.mark.parametrize("seed", range(6))
def test_the_verdict_in_sql_is_the_gates(tmp_path, monkeypatch, seed):
    for tool in (RunCommand, FetchUrl):  # They are judged, and not carried out.
        monkeypatch.setattr(tool, "prepare", lambda *given: str)
    rng, folder, events = random.Random(seed), tmp_path / "top" / "work", tmp_path / "e.jsonl"
    folder.mkdir(parents=True)
    allow, deny = ([rule(rng) for _ in range(count)] for count in (25, 8))
    profile = ["Legacy", "RestrictedUnattended"][seed % 2]
    policy = ToolPolicy(allow + [f"!{text}" for text in deny], profile=profile, base=folder)
    options = {"capability": Capability(policies=[policy]), "functions": {"one": one, "two": one}}
    calls = [call(rng) for _ in range(250)]
    with Tree(folder=folder, events=events, include_content=True, **options) as tree:

        def work(request):
            for each in calls:
                request.tools.call(*each)

        assert tree.dispatch(write_agent(tmp_path), "Go.", invoker=work, metered=True).completed
    made = records(events, "tool.call")
    denied = {each["spanId"] for each in made if each["data"].get("code") in POLICY_CODES}
    assert 40 < len(denied) < 220
    keys = {"profile": profile, "allow": allow, "deny": deny}
    text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    (tmp_path / "policy.toml").write_text(text)

    for content in (True, False):
        with shp_trace.load(events, include_content=content) as analysis:
            findings, coverage = analysis.audit(policy=tmp_path / "policy.toml")
        rows = findings.to_pylist()
        assert [row for row in rows if row["severity"] == "violation"] == []
        # The gate does not look for a deny's words out of place, or at arguments.
        forbidden = {
            row["span_id"]
            for row in rows
            if row["severity"] == "note" and " to name " not in row["message"]
            if "has the words" not in row["message"]
        }
        assert forbidden <= denied
        if content:
            assert [e["data"] for e in made if e["spanId"] in denied - forbidden] == []
            undecided = {row["check"]: row["unsupported"] for row in coverage.to_pylist()}
            assert undecided["outside_policy"] == undecided["outside_rules"] == 0
