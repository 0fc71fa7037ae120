"""Interruptions and reviews, in the orders in which Codex 0.46 to 0.177 log them."""

import pytest

from tests.support.agent_logs import Rollout


def play(thread, steps, sent=100):
    """C is a call's count, = a repeated one, r reasoning, f a tool call and m a message."""
    events = {"]": "task_complete", "!": "turn_aborted", "<": "entered_review_mode"}
    for step in steps:
        if step == "C":
            thread.call(sent, 10)
        elif step == "=":
            counts = (line for line in reversed(thread.lines) if line["payload"].get("info"))
            thread.event("token_count", info=next((c["payload"]["info"] for c in counts), None))
        elif step == "[":
            thread.turn()
        elif step == "f":
            thread.tool("shell", {"command": ["ls"]}, "")
        elif step == "r":
            thread.add("response_item", type="reasoning")
        elif step == "m":
            thread.add("response_item", type="message", role="assistant")
        else:
            thread.event(events.get(step, "exited_review_mode"))
    return thread


@pytest.mark.parametrize(
    ("steps", "certainty"),
    [
        ("[rfCrmC]", "exact"),
        ("[rfCrfC!", "exact"),  # Stopped while a tool ran.
        ("[rfCr=!", "at_least"),
        ("[rfC=!", "at_least"),
        ("[rfCr", "at_least"),
        ("[rfCr[rmC]", "at_least"),  # Killed, and resumed.
        ("[rfCr=rmC]", "at_least"),  # The stream broke, and it tried again.
        ("[r=rmC]", "at_least"),
        ("[=rfC=rmC]", "exact"),
        ("[=rfC=r!", "at_least"),
        ("[=rfCm=rmC]", "exact"),  # Another agent sent a message.
        ("[=rfC=][!", "exact"),  # The plan's limit refused a call.
        ("[=Crf=Crm", "exact"),
        ("[=Crf!", "exact"),
        ("[=Crf=r", "at_least"),
    ],
)
def test_a_call_that_broke_off_is_doubted(tmp_path, read, steps, certainty):
    calls = steps.count("C")
    path = play(Rollout(), steps).write(tmp_path)
    assert read(path).total == (calls, 100 * calls, 10 * calls, certainty)


def test_a_fork_is_not_doubted_for_the_call_that_made_it(tmp_path, read):
    top = play(Rollout(), "[rfCrf")
    play(Rollout(5, fork=top), "![rmC]", 300).write(tmp_path)
    play(top, "CmC]").write(tmp_path)
    assert read(tmp_path).total == (4, 600, 40, "exact")


@pytest.mark.parametrize(("command", "kept"), [("ingest", "--store"), ("archive", "--to")])
def test_a_call_that_was_under_way_casts_no_lasting_doubt(
    tmp_path, run, read, prices, command, kept
):
    thread, words = Rollout(), [kept, tmp_path / "kept", *["--prices", prices] * (kept != "--to")]
    for steps, total in ("[rfCr", (1, 100, 10, "at_least")), ("mC]", (2, 200, 20, "exact")):
        run(command, play(thread, steps).write(tmp_path), *words)
        with (seen := read(tmp_path / "kept")).analysis:
            assert seen.total == total


def test_a_review_is_the_work_of_its_own_thread(tmp_path, read):
    top = (
        Rollout().event("item_completed", item={"type": "EnteredReviewMode"}).event("task_started")
    )
    top.event("item_completed", item={"type": "ExitedReviewMode"})
    play(top, "m][rmC]").write(tmp_path)
    assert read(tmp_path).total == (1, 100, 10, "at_least")
    review = Rollout(1, parent_thread_id=top.id, source={"subagent": "review"})
    play(review, "[rfCrmC]", 300).write(tmp_path)
    assert read(tmp_path).total == (3, 700, 30, "exact")


@pytest.mark.parametrize("before", ["[=rmC]", "[=rfC=rmC]"])
def test_a_review_that_its_parent_counts_too_counts_once(tmp_path, read, before):
    top, calls = play(Rollout(), before + "<"), before.count("C") + 1
    own_total, own_count, top.total = top.total, top.lines[-3], (0, 0)
    play(top, "C=C>m[", 300).lines.append(own_count)
    top.total = own_total
    play(top, "rmC]").write(tmp_path)
    assert read(tmp_path).total == (calls + 2, 100 * calls + 600, 10 * calls + 20, "estimate")
    review = Rollout(tail=1, source={"subagent": "review"})
    play(review, "[=rfC=rmC", 300).write(tmp_path)
    seen = read(tmp_path)
    assert seen.total == (calls + 2, 100 * calls + 600, 10 * calls + 20, "exact")
    assert set(seen.tree) == {("codex", 0, None, calls), ("review", 0, None, 2)}


def test_like_reviews_at_different_times_both_count(tmp_path, read):
    for minute in 0, 5:
        play(Rollout(minute, source={"subagent": "review"}), "[=rmC]").write(tmp_path)
    assert read(tmp_path).total == (2, 200, 20, "exact")
