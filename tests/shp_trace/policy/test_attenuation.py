"""Grants that another program logs."""

from tests.support.sessions import read, working
from tests.support.streams import Stream
from tests.support.transcripts import Thread, spawn


def widened(folder, call):
    """A child with Read and Agent spawns one with every tool, which makes one call."""
    Thread().says("m1", spawn("t1", "reviewer")).write(folder)
    narrow, wide = Thread("a1").says("m2", spawn("t2", "helper")), working([call], Thread("a2"))
    for thread, tools, id in ((narrow, ["Read", "Agent"], "t1"), (wide, ["*"], "t2")):
        thread.lines[1]["toolLimits"] = {"tools": tools}
        thread.write(folder, toolUseId=id)
    return folder


def wider(findings):
    return [(f["agent"], f["severity"]) for f in findings if f["check"] == "wider_child"]


def test_a_wider_child_is_a_warning_until_it_uses_what_its_parent_lacks(ask, tmp_path):
    assert wider(ask("audit", widened(tmp_path / "a", read("/a")))) == [("helper", "warning")]
    assert wider(ask("audit", widened(tmp_path / "b", "ls"), status=1)) == [("helper", "violation")]
    rows = ask("attenuation", tmp_path / "a")
    assert [(row["grants_lost"], row["grants_gained"]) for row in rows] == [
        (["tool:*"], []),
        ([], ["tool:*"]),
    ]


def test_the_real_wider_child_shows_everywhere(ask, run, samples, tmp_path):
    logs = samples / "coding-agents" / "claude-code"
    assert wider(ask("audit", logs, status=1)) == [("general-purpose", "violation")]
    assert "WIDER by  tool:*" in run("attenuation", logs).stdout
    run("report", logs, "-o", tmp_path / "r.html")
    assert '<td class="wider"' in (tmp_path / "r.html").read_text()


def test_a_tree_that_was_not_gated_made_no_promise(ask, tmp_path):
    stream = Stream()
    tree = stream.tree(gated=False, grants=["model:*", "tool:Read"])
    tree.child(grants=["model:*", "tool:Read", "tool:Bash"]).tool("Read").end(toolCallCount=9)
    tree.end()
    found = ask("audit", stream.write(tmp_path / "e.jsonl"))
    assert [(f["check"], f["severity"]) for f in found] == [("wider_child", "warning")]
