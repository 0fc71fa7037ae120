"""The files that 0.2.0 was the first to write or to keep, for `make.py`."""

from pathlib import Path

import observe

from tests.shp_trace.receive import conftest as receiver
from tests.support import agent_logs, gateway, provider
from tests.support.agent_logs import Chat, Printed, Rollout, Sessions, tool_part
from tests.support.transcripts import use


def write(logs):
    coding_agents(logs)
    stream_of_run(logs)
    with receiver.running(logs / "received") as running:
        running.post(receiver.calls(1, 2)).raise_for_status()
    with Path(observe.PRICES).open("a") as prices:
        prices.write(f"\n{provider.PRICES}[gpt-5]\ninput = 1\noutput = 10\n")
    Path("discount.toml").write_text(f"discount = 0.2\n{agent_logs.PRICES}")
    Path("owners.csv").write_text("folder,owner\n/srv/app,Shop\n")
    Path("policy.toml").write_text(observe.command("policy", logs / "codex"))


def coding_agents(logs):
    top = Rollout(records=True).turn().call(1000, 100, "resp_" + "0" * 24)
    child = Rollout(1, parent=top).turn().call(210, 21).end()
    top.tool("shell", {"command": ["git", "status"]}, "Clean.").spawn(child).end()
    for each in top, child:
        each.write(logs / "codex")

    top = Chat("top-chat", 5)
    child = Chat("child-chat", 6, top).call(320, 32)
    top.call(310, 31, cached=200, thoughts=5).spawn(child)
    for each in top, child:
        each.write(logs / "gemini")

    db = Sessions(logs / "opencode.db")
    db.call(db.session("top"), 410, 41, tool_part("task", {}, metadata={"sessionId": "child"}))
    child = db.session("child", "top", "Look around (@explore subagent)")
    db.call(child, 420, 42, tool_part("read", {"filePath": "a.txt"}), cost=0.01)
    db.close()

    printed = Printed(minute=10).says("msg_printed", 510, use("t9", command="ls"))
    printed.gets("t9").result((510, 51)).write(logs, "printed.jsonl")


def stream_of_run(logs):
    turn = provider.Turn(calls=[("read_file", {"path": "a.txt"})])
    with provider.Provider(lambda seen: turn) as upstream:
        (folder := Path("workspace/run").absolute()).mkdir()
        with gateway.running(folder, upstream) as program:
            program.post()
            program.post("responses", headers={"x-shp-agent-id": "writer"})
    (folder / "run.jsonl").rename(logs / "run.jsonl")
