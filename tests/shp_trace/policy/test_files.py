"""Policy files: their errors, Claude Code's settings, and the draft that `policy` prints."""

import json
import random
import tomllib

import pytest

from dispatcher.hosts.config import Config, load_config
from shp_trace import InputError
from shp_trace.analysis.policy import file
from shp_trace.analysis.policy.file import load_policy
from tests.shp_trace.policy.test_verdicts import judged
from tests.support.sessions import call_of, fetch, read, working, write
from tests.support.transcripts import PRICES


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('# denny\ndenny = ["Shell(a)"]', ":2: there is no key denny. Did you mean deny?"),
        ("[limits]\nmax_totl_usd = 1", ":2: .*Did you mean limits.max_total_usd?"),
        ("max_total_usd = 1", ":1: .*Did you mean limits.max_total_usd?"),
        ("[limit]\nmax_depth = 1", ":1: .*Did you mean limits?"),
        ("[grants]\nmodel = []", ":2: .*Did you mean grants.models?"),
        ('[limits]\ndeny = ["Shell(a)"]', r":2: .*Move deny above \[limits\]"),
        ('deny = [\n"Read(a)",\n"Shel(git push)"]', r":3: .*Did you mean 'Shell\(git push\)'"),
        ('deny = ["Bash(git push:*)"]', r":1: .*Did you mean 'Shell\(git push\)'"),
        ('deny = ["Shell(git push"]', r":1: .*Did you mean 'Shell\(git push\)'"),
        ('allow = ["Url(a.test)"]', r":1: .*Did you mean 'Url\(https://a.test/\*\*\)'"),
        ('deny = "Shell(a)"', ":1: deny must be a list"),
        ('profile = "Restricted"', ":1: .*RestrictedUnattended"),
        ("[limits]\nmax_depth = 1.5", ":2: .*a whole number"),
        ("[limits]\nmax_total_usd = nan", ":2: .*a number"),
        ("[limits]\nmax_total_usd = -1", ":2: .*a number"),
        ("deny = [Shell(a)]", ": not valid TOML.*line 1"),
        ('{"permissions": {\n"denny": []}}', ":2: .*Did you mean permissions.deny?"),
        ('{\n"permission": {}}', ":2: .*no 'permissions'. It has 'permission'"),
        ('{"permissions": { /* Two\nlines. */\n"deny": ["a" "b"]}}', ":3: not valid JSON"),
        ("// A list.\n[]", ": the settings must be a table"),
        pytest.param("#" * 2**21, ": a policy may hold", id="too long"),
    ],
)
def test_an_error_has_the_file_the_line_and_the_nearest_spelling(tmp_path, text, said):
    (tmp_path / "mine").write_text(text)
    with pytest.raises(InputError, match=f"mine{said}"):
        load_policy(tmp_path / "mine")


def test_a_missing_policy_is_an_error_and_not_a_pass(run, tmp_path):
    path = working(["ls"]).write(tmp_path)
    assert "gone.toml: cannot read" in run("audit", path, "--policy", "gone.toml", status=2).stderr


@pytest.mark.parametrize(
    "text", ['deny = ["Shell(git push)"]', '{"permissions": {"deny": ["Bash(git push *)"]}}']
)
def test_a_command_pasted_with_no_break_spaces_is_the_same_rule(tmp_path, text):
    pasted = text.replace("git push *", "git\xa0push\xa0*").replace("git ", "git\xa0")
    (tmp_path / "mine").write_text(pasted, encoding="utf-8")
    policy = load_policy(tmp_path / "mine")
    assert (str(policy.rules[0]), policy.notes) == ("!Shell(git push)", ())


def test_every_key_of_the_config_is_known():
    assert {*file.KEYS, *file.CONFIG_KEYS} == Config.model_fields.keys()


def test_claude_codes_settings_are_a_policy(tmp_path):
    permissions = {
        "allow": ["Bash(npm run test:*)", "Bash(make)", "Edit(/src/**)", "Bash(git * main)"],
        "ask": ["Bash(git commit *)"],
        "deny": ["Bash(git push *)", "Read(./.env)", "Read(*.pem)", "Read(//etc/**)", "WebSearch"],
        "defaultMode": "acceptEdits",
    }
    permissions["deny"] += ["WebFetch(domain:evil.test)", "mcp__shop", "Agent(Explore)"]
    allowed = ["npm run test -- -u", "make", "ls | head", "git commit -m a", read("/srv/other")]
    allowed += [write("/srv/app/src/a"), fetch("https://a.test/"), ("mcp__other__buy", {"a": 1})]
    forbidden = ["npm run build", "make deploy", "ls && git push", write("/srv/app/a")]
    forbidden += [read("/srv/app/.env"), read("/srv/app/a/b.pem"), read("/etc/passwd")]
    forbidden += [
        fetch("http://evil.test/a"),
        ("mcp__shop__buy", {"a": 1}),
        ("WebSearch", {"a": 1}),
    ]
    path = tmp_path / "settings.json"
    path.write_text(json.dumps({"model": "opus", "permissions": permissions}))
    with pytest.warns(UserWarning, match="settings.json") as notes:
        found, covered = judged(working(forbidden + allowed).write(tmp_path), path)
    assert [(call_of(f), f["severity"]) for f in found] == [
        (nth, "violation") for nth in range(len(forbidden))
    ]
    assert not covered["unsupported"]
    lost = [str(note.message) for note in notes if "not carried over" in str(note.message)]
    assert len(lost) == 2 and "Bash(git * main)" in lost[0] and "Agent(Explore)" in lost[1]


def a_days_work(rng):
    folders = [f"{top}/{n}" for top in ("src", "tests", "web/ui") for n in "abcdef"] + ["docs", "."]
    commands = """git status;git diff --stat FILE;git add FILE && git commit -m "Mend FILE";ls FILE
        git -C app log -3;npm run build;npm run lint -- FILE;uv run pytest -q FILE 2>&1 | tail -5
        python -m pytest FILE;python FILE > /tmp/out-N.txt;grep -rn thing FILE | head;make test
        sed -n 1,Np FILE;gh pr view N;docker compose up -d;timeout N ./run.sh;cat FILE | wc -l
        find . -name '*.py' | xargs wc;curl -s https://api.test/N | jq .;rm -f FILE;echo N"""
    for nth in range(400):
        path = f"{rng.choice(folders)}/file{rng.randrange(40)}.py"
        command = rng.choice(commands.replace("\n", ";").split(";")).strip()
        yield rng.choice(
            [
                *[command.replace("FILE", path).replace("N", str(nth))] * 4,
                *[write(f"/srv/app/{path}")] * 3,
                read(f"/srv/app/{path}"),
                fetch(f"https://{rng.choice('ab')}.test/{nth}"),
            ]
        )
    yield from [write("/etc/odd *name\n"), ("mcp__shop__buy", {"a": 1}), ("TodoWrite", {"a": 1})]


def test_the_draft_is_short_passes_its_logs_and_is_a_config(run, tmp_path):
    logs = working(a_days_work(random.Random(1))).write(tmp_path)
    prices, path = tmp_path / "prices.toml", tmp_path / "policy.toml"
    prices.write_text(PRICES)
    path.write_text(text := run("policy", logs, "--prices", prices).stdout)
    allowed = set(tomllib.loads(text)["allow"])
    assert len(text.splitlines()) < 75
    assert {"Write(src/**)", "Shell(git diff)", "Url(https://a.test/**)"} <= allowed
    assert not {"Write(**)", "Write(/**)", "Write(/etc/**)", "Shell(git)"} & allowed
    assert load_config(path).hash
    for check in ("outside_policy", "over_policy_limit"):
        found, covered = judged(logs, path, check, prices=prices)
        assert (found, covered["unsupported"]) == ([], 0)
    more = working(["git push", write("/srv/app/new/a"), fetch("https://c.test/")]).write(tmp_path)
    assert len(judged(more, path)[0]) == 3


def test_the_drafts_of_real_logs_pass_them(run, samples, demo, tmp_path):
    inputs = [samples / name for name in ("claude-code", "shellpilot", "frameworks")]
    inputs += [samples / "coding-agents" / "claude-code", demo / "events.jsonl"]
    path = tmp_path / "policy.toml"
    path.write_text(run("policy", *inputs).stdout)
    assert load_config(path).hash
    found = json.loads(run("audit", *inputs, "--policy", path, "--format=json", status=1).stdout)
    assert [f["check"] for f in found if f["severity"] == "violation"] == ["wider_child"]


def test_settings_may_have_comments_and_trailing_commas(tmp_path):
    (path := tmp_path / "settings.json").write_text(
        """// Ours, "as agreed".
        {"permissions": {"deny": [
            "Read(a,]/**)", /* "Bash(ls)", */ "Read(*/b/**)",
            "Read(//etc/**)", // The system's.
        ],},}"""
    )
    denied = [str(rule) for rule in load_policy(path).rules if rule.deny]
    assert denied == ["!Read(a,]/**)", "!Read(*/b/**)", "!Read(/etc/**)"]
