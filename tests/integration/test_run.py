"""`run` around the real Claude Code, Codex, OpenCode and Gemini CLI, against our stand-in."""

import json
import os
import re
import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support import gateway
from tests.support.coding_agents import DONE, PROGRAMS, script
from tests.support.provider import Provider, Turn

pytestmark = pytest.mark.integration
each_program = pytest.mark.parametrize("name", PROGRAMS)
BIN = Path(__file__).parents[2] / ".cache/agents/node_modules/.bin"


def start(name, home, provider, *flags, words=(), env=None, files=None):
    """Run a program in a scratch home: under `run` if there are flags for that."""
    program = PROGRAMS[name]
    assert (BIN / name).exists(), "Run `make coding-agents`."
    for path, text in {"work/in.txt": "given\n", **program.files, **(files or {})}.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    (home / "tmp").mkdir()
    variables = {"HOME": home, "TMPDIR": home / "tmp", "PATH": f"{BIN}:{os.environ['PATH']}"}
    variables |= {f"{each}_API_KEY": gateway.KEY for each in ("ANTHROPIC", "OPENAI", "GEMINI")}
    # Whatever else a program asks of the network ends at the stand-in, which declines it.
    variables |= {"HTTPS_PROXY": provider.url, "NO_PROXY": "127.0.0.1", "LANG": "C.UTF-8"}
    ours = [
        sys.executable,
        "-m",
        "shp_trace",
        "run",
        *gateway.options(home, provider),
        *flags,
        "--",
    ]
    return subprocess.run(
        [*(ours if flags else []), name, *words, *program.words],
        cwd=home / "work",
        env=variables | program.env | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=180,
    )


@each_program
def test_with_room_it_works_as_without_us_and_the_total_is_the_bill(name, tmp_path, run, ask):
    program, alone, home = PROGRAMS[name], tmp_path / "alone", tmp_path / "home"
    with Provider(script(program.steps(alone / "work"))) as provider:
        words, env = program.direct(provider.url)
        expected = start(name, alone, provider, words=words, env=env)
    with Provider(script(program.steps(home / "work"))) as provider:
        done = start(name, home, provider, "--max-total-usd=20", "--withhold-keys")
    assert (done.returncode, expected.returncode) == (0, 0), done.stderr + expected.stderr
    assert DONE in done.stdout and done.stdout == expected.stdout
    assert [(each / "work/out.txt").read_text() for each in (alone, home)] == ["made\n"] * 2
    assert all(gateway.KEY in str(seen.headers) for seen in provider.seen if seen.raw)

    stream = [home / "run.jsonl", "--prices", home / "prices.toml"]
    for inputs in (stream, [home / program.logs, *stream]):
        summary = ask("summary", *inputs)
        assert (summary["total_usd"], summary["calls"]) == (provider.bill, len(provider.billed))
        assert (summary["certainty"], summary["trees"]) == ("exact", 1)
        assert summary["dispatches"] == len(program.depths) - 1
        written = "FROM accesses WHERE access = 'write' AND resource LIKE '%/out.txt'"
        assert len(ask("sql", written, *inputs)) == 1
    assert ask("summary", home / program.logs, *stream[1:])["total_usd"] > provider.bill / 2
    agents = ask("tree", *stream)
    assert [agent["depth"] for agent in agents] == program.depths
    assert {agent["outcome"] for agent in agents} == {"completed"}
    assert "sub-agent" not in [agent["agent"] for agent in agents]
    run("audit", *stream)
    writes = ask("sql", "SELECT resource FROM accesses WHERE access = 'write'", *stream)
    assert writes == [{"resource": str(home / "work/out.txt")}]
    assert "private" not in stream[0].read_text() + done.stderr.rpartition("\nagent ")[2]


@each_program
def test_with_too_little_it_stops_under_the_cap_and_says_why(name, tmp_path, run, ask):
    """Each answer is as long as it may be, and asks for more work."""
    read = PROGRAMS[name].steps(tmp_path / "work")["alpha"][0]
    leading, times = script({"root": [read]}), []

    def greedy(seen):
        times.append(time.monotonic())
        turn = leading(seen)
        return Turn(turn.text, turn.calls, seen.cap) if turn.calls else turn

    cap = {"claude": "1", "codex": "2", "opencode": "0.8", "gemini": "0.6"}[name]
    with Provider(greedy) as provider:
        done = start(name, tmp_path, provider, f"--max-total-usd={cap}")
        assert time.monotonic() - times[-1] < 30  # It neither retries nor waits.
    assert done.returncode == 1, done.stderr
    assert Decimal(cap) / 2 < provider.bill <= Decimal(cap)
    its_own, _, ours = (done.stdout + done.stderr).rpartition("\nagent ")
    why = r"needs up to \$[\d.]+, and \$[\d.]+ of \$[\d.]+ is left. .*--max-total-usd"
    assert re.search(rf"\$[\d.]+ is spent.*{why}", " ".join(its_own.split()))
    assert re.search(rf"Spent \$[\d.]+.*Refused 1 call. .*{why}", " ".join(ours.split()))
    stream = [tmp_path / "run.jsonl", "--prices", tmp_path / "prices.toml"]
    assert ask("summary", *stream)["total_usd"] == provider.bill
    assert json.loads(stream[0].read_text().splitlines()[-1])["data"]["outcome"] == "exhausted"
    run("audit", *stream)


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_an_address_in_its_own_config_does_not_lead_round_us(name, tmp_path):
    with Provider(script({"root": [DONE]})) as provider, Provider() as other:
        own = f'{{name = "own", base_url = "{other.url}/v1", env_key = "GEMINI_API_KEY"}}'
        options = {"anthropic": {"options": {"baseURL": f"{other.url}/v1"}}}
        files = {
            ".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": other.url}}),
            "work/opencode.json": json.dumps({"provider": options, "share": "disabled"}),
            ".codex/config.toml": f'model_provider = "own"\nmodel_providers.own = {own}'
            + PROGRAMS["codex"].files[".codex/config.toml"],
        }
        done = start(name, tmp_path, provider, "--max-total-usd=5", files=files)
    assert (done.returncode, other.seen) == (0, []), done.stderr
    assert gateway.records(tmp_path, "tree.final")[0]["totalUSD"] == provider.bill > 0


def test_codex_can_use_the_key_that_it_has_stored(tmp_path):
    files = {".codex/auth.json": json.dumps({"OPENAI_API_KEY": "stored"})}
    with Provider(script({"root": [DONE]})) as provider:
        flags, env = ["--max-total-usd=5"], {"OPENAI_API_KEY": ""}
        done = start("codex", tmp_path, provider, *flags, env=env, files=files)
    assert done.returncode == 0, done.stderr
    assert provider.seen[-1].headers["authorization"] == "Bearer stored"
