import os
import sys
from pathlib import Path

from tests.support.agents import records
from tests.support.mcp_server import new_repository
from tests.support.provider import Provider, Turn
from tests.test_docs import blocks, text

FILES = {f"src/part_{n}.py": f"RISK = {'high' if n == 3 else 'low'!r}" for n in range(6)}


def reviews(seen):
    """Read the file and the log, answer in prose, and then answer from what was read."""
    task, *steps = seen.body["messages"]
    if not steps:
        read = ("read_file", {"path": task["content"][0]["text"].split()[-1]})
        return Turn(calls=[read, ("mcp__git__git_log", {"repo_path": "."})])
    file, log = (block["content"] for block in steps[1]["content"])
    if len(steps) == 2 or "Open the shop" not in log:
        return Turn(text=["It looks fine."])
    return Turn(text=[f'{{"risk": "{"high" if "high" in file else "low"}", "findings": []}}'])


def test_the_manuals_fan_out_equals_the_bill(tmp_path, monkeypatch, capsys, ask, run):
    page = text("dispatch").partition("## Many children")[2]
    (config,), (agent,), (code,) = (blocks(page, each) for each in ("toml", "markdown", "python"))
    new_repository(tmp_path, FILES | {"file-reviewer.md": agent})
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    assert config.count("https://api.anthropic.com") == 1
    with Provider(reviews) as server:
        Path("review.toml").write_text(config.replace("https://api.anthropic.com", server.url))
        exec(code, {"__name__": "__main__"})
    *lines, spent = capsys.readouterr().out.splitlines()
    assert sorted(lines) == [f"{name} {'high' if '3' in name else 'low'}" for name in FILES]
    assert spent == f"Spent ${server.bill:.4f}" and len(server.billed) == 3 * len(FILES)
    calls = [record["data"] for record in records(Path("review.jsonl"), "tool.call")]
    assert [each["resource"] for each in calls if each["access"] == "mcp"] == ["git/git_log"] * 6
    summary = ask("summary", "review.jsonl")
    assert (summary["total_usd"], summary["certainty"]) == (server.bill, "exact")
    run("audit", "review.jsonl", "--strict")
