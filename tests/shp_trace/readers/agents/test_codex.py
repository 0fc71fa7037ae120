import json

import pytest

from tests.support.agent_logs import Rollout
from tests.support.streams import write_json_lines

both_kinds = pytest.mark.parametrize("records", [True, False])


def write(home, *threads):
    return [thread.write(home) for thread in threads]


@both_kinds
def test_a_tree_has_its_names_titles_and_tokens(tmp_path, read, records):
    top = Rollout(records=records).turn().call(1000, 10, cached_input_tokens=900)
    child = Rollout(1, parent=top, records=records, agent_path="/root/review").turn().call(200, 20)
    lost = Rollout(2, parent=top)
    top.spawn(child).spawn(lost).end().write(tmp_path)
    child.end().write(tmp_path, "archived_sessions")
    write_json_lines(tmp_path / "session_index.jsonl", [{"id": top.id, "thread_name": "Tidy up"}])
    seen = read(tmp_path)
    assert set(seen.tree) == {
        ("codex", 0, None, 1),
        ("review", 1, "completed", 1),
        (None, 1, None, 0),
    }
    assert seen.total == (2, 1200, 30, "at_least")
    assert seen.micro_usd == 100 + 90 + 200 + 300
    assert seen.rows("SELECT title, project FROM trees") == [("Tidy up", "/srv/app")]


def test_a_title_is_found_when_the_working_folder_is_gone(tmp_path, read, monkeypatch):
    top = Rollout().turn().call(1000, 10).end()
    top.write(tmp_path)
    write_json_lines(tmp_path / "session_index.jsonl", [{"id": top.id, "thread_name": "Tidy up"}])
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert read(tmp_path).rows("SELECT title FROM trees") == [("Tidy up",)]


def test_a_running_total_counts_only_what_it_grew_by(tmp_path, read):
    thread = Rollout().event("token_count", info=None).turn().call(100, 10)
    thread.lines.append(thread.lines[-1])  # Codex writes it again when only a rate limit changes.
    thread.total = 300, 30
    thread.count(None)  # Early versions have no last usage.
    thread.count({"total_tokens": 5000})  # After a compaction, the size of the context.
    thread.total = 0, 0  # A resumed thread began again at 0.
    assert read(thread.call(50, 5).write(tmp_path)).total == (3, 350, 35, "exact")


@both_kinds
def test_a_total_that_leaps_shows_that_lines_are_missing(tmp_path, read, records):
    thread = Rollout(records=records).turn().call(100, 10)
    thread.total = 900, 90
    assert read(thread.call(100, 10).write(tmp_path)).total == (2, 200, 20, "at_least")


def test_a_count_that_goes_on_from_a_record_is_the_next_call(tmp_path, read):
    thread = Rollout(records=True).turn().call(100, 10).call(500, 50).call(700, 70)
    del thread.lines[-5:-3]  # The first call's count, and the second's record.
    assert read(thread.write(tmp_path)).total == (3, 1300, 130, "exact")


@pytest.mark.parametrize("lost", [None, *range(8)])
@pytest.mark.parametrize("count_first", [False, True])
def test_either_line_of_a_call_is_enough_in_either_order(tmp_path, read, count_first, lost):
    thread = Rollout(records=True).turn()
    for n in range(1, 5):
        thread.call(100 * n, n)
        if count_first:
            thread.lines[-2:] = reversed(thread.lines[-2:])
    if lost is not None:
        del thread.lines[lost - 8]
    assert read(thread.write(tmp_path)).total == (4, 1000, 10, "exact")


def test_a_count_that_leaps_past_a_record_shows_that_lines_are_missing(tmp_path, read):
    thread = Rollout(records=True).turn().call(100, 10).call(500, 50).call(700, 70)
    del thread.lines[-5:-1]
    assert read(thread.write(tmp_path)).total == (1, 100, 10, "at_least")


@pytest.mark.parametrize(
    ("events", "certainty"),
    [
        (["token_count", "task_complete"], "at_least"),
        (["turn_aborted"], "at_least"),
        (["task_complete"], "at_least"),
        ([], "exact"),
    ],
)
def test_a_later_turn_that_worked_and_got_no_count(tmp_path, read, events, certainty):
    thread = Rollout().turn().call(100, 10).end().turn()
    thread.add("response_item", type="message", role="assistant")
    for type in events:
        thread.event(type)
    assert read(thread.write(tmp_path)).total == (1, 100, 10, certainty)


def test_a_search_after_the_last_count_is_not_lost_in_silence(tmp_path, read):
    thread = Rollout().turn().call(100, 10).add("response_item", type="web_search_call")
    assert read(thread.event("turn_aborted").write(tmp_path)).total == (1, 100, 10, "at_least")


@both_kinds
@pytest.mark.parametrize("has_parent", [True, False])
def test_what_forks_replay_counts_once(tmp_path, read, records, has_parent):
    top = Rollout(records=records).turn().call(1000, 10).call(2000, 10).end()
    # Each fork's own call brings it to the same running total.
    one, other = (Rollout(n, fork=top, records=records).turn().call(300, 5).end() for n in (5, 6))
    deeper = Rollout(7, fork=one, records=records).turn().call(40, 1)
    write(tmp_path, one, other, deeper, *[top] * has_parent)
    seen = read(tmp_path)
    assert seen.total == (5, 3640, 31, "exact")
    if has_parent:
        assert [calls for *_, calls in seen.tree] == [2, 1, 1, 1]


def test_forks_with_no_ids_for_their_turns_count_their_history_once(tmp_path, read):
    top = Rollout().turn(ids=False).call(1000, 10)
    write(tmp_path, *(Rollout(n, fork=top).turn(ids=False).call(100 * n, 1) for n in (2, 3)))
    assert read(tmp_path).total == (3, 1500, 12, "exact")


def test_like_threads_that_are_no_kin_both_count(tmp_path, read):
    write(tmp_path, *(Rollout(10 * n).turn(ids=False).call(100, 1) for n in (1, 2)))
    assert read(tmp_path).total == (2, 200, 2, "exact")


@both_kinds
def test_a_store_knows_a_replay_after_the_parent_is_gone(tmp_path, run, read, prices, records):
    top = Rollout(records=records).turn().call(1000, 10).end()
    for thread in top, Rollout(5, fork=top, records=records).turn().call(300, 5):
        path = thread.write(tmp_path)
        run("ingest", path, "--store", tmp_path / "store", "--prices", prices)
        path.unlink()
    assert read(tmp_path / "store").total == (2, 1300, 15, "exact")


def test_denials_are_known_by_how_codex_begins_them(tmp_path, read):
    thread = Rollout().turn().call(100, 1)
    rule = 'exec_command failed: CreateProcess { message: "Rejected(\\"`rm a` rejected: no\\")" }'
    thread.tool("exec_command", {"cmd": "rm a"}, rule)
    thread.tool("apply_patch", "*** Add File: /etc/b", "patch rejected: writing outside")
    thread.tool("shell", {"command": ["touch", "/c"]}, "Exit code: 1\nRead-only file system")
    thread.tool("shell", {"command": ["cat", "log"]}, f"Exit code: 0\n{rule} Read-only file system")
    seen = read(thread.write(tmp_path))
    codes = ["permission_rule", "approval_unavailable", "sandbox"]
    assert seen.refusals == [("tool", code) for code in codes]
    assert ("write", "/etc/b") in seen.touched


def test_a_script_touched_what_its_items_say(tmp_path, read):
    ran = {"type": "CommandExecution", "id": "exec-1", "command": ["bash", "-lc", "cat a.txt"]}
    ran |= {"cwd": "file:///srv/my%20app", "parsed_cmd": [{"type": "read", "path": "a.txt"}]}
    changed = {"type": "FileChange", "id": "exec-2", "changes": {"b.txt": {}}}
    thread = Rollout().turn().call(1, 1).tool("exec", "await run()", "Done", ran, changed)
    touched = read(thread.write(tmp_path)).touched
    assert {("read", "/srv/my app/a.txt"), ("write", "/srv/app/b.txt")} < set(touched)


def test_the_sandbox_and_the_tools_are_capabilities(tmp_path, read):
    top = Rollout().turn("read-only")
    top.add("world_state", state={"top_level_tools": {"functions.exec": {}, "functions.gone": {}}})
    top.add("world_state", state={"top_level_tools": {"functions.gone": None}}).call(1, 1)
    write(tmp_path, top, Rollout(1, parent=top).turn("danger-full-access").call(2, 1).end())
    seen = read(tmp_path)
    grants = seen.rows("SELECT grants FROM events WHERE type = 'turn.start'")
    assert grants == [(["sandbox:read", "tool:exec"],)]
    (wider,) = [f for f in seen.analysis.audit()[0].to_pylist() if f["check"] == "wider_child"]
    assert "sandbox:write_anywhere" in wider["message"]


def test_a_wider_sandbox_is_a_violation_once_the_child_uses_it(tmp_path, read):
    top = Rollout().turn("workspace-write").call(1, 1)
    needs = {"ls >a": None, "ls >/tmp/a": None, "curl https://a.test": "network"}
    needs |= {"ls >/etc/a": "write_anywhere", "ls >~/a": "write_anywhere"}
    for n, command in enumerate(needs, 1):
        child = Rollout(n, parent=top, agent_path=f"/root/c{n}").turn("danger-full-access")
        child.call(n, 2).tool("exec_command", {"cmd": command}, "Done").end().write(tmp_path)
    top.write(tmp_path)
    found = [f for f in read(tmp_path).analysis.audit()[0].to_pylist() if f["agent"]]
    found = {f["agent"]: f for f in found if f["check"] == "wider_child"}
    for n, need in enumerate(needs.values(), 1):
        assert found[f"c{n}"]["severity"] == ("violation" if need else "warning")
        assert not need or f"tried to use sandbox:{need}" in found[f"c{n}"]["message"]


@pytest.mark.parametrize(
    ("said", "refusals", "certainty"),
    [
        (json.dumps({"error": {"code": "over_budget"}}), [("call", "over_budget")], "exact"),
        ("unexpected status 403 Forbidden: no", [("call", "model_error")], "exact"),
        ("unexpected status 524 A timeout occurred", [], "at_least"),
        ("stream disconnected before completion", [], "at_least"),
    ],
)
def test_a_failed_call_is_free_only_if_it_was_refused(tmp_path, read, said, refusals, certainty):
    seen = read(Rollout().turn().call(100, 1).end(error={"message": said}).write(tmp_path))
    assert (seen.refusals, seen.total[3]) == (refusals, certainty)


def test_a_first_line_that_was_half_written_casts_no_lasting_doubt(tmp_path, run, read, prices):
    path = Rollout().turn().call(100, 1).write(tmp_path)
    Rollout(5).turn().call(200, 1).write(tmp_path)
    whole = path.read_bytes()
    for content in whole[:120], whole:
        path.write_bytes(content)
        run("ingest", path.parent, "--store", tmp_path / "store", "--prices", prices)
    assert read(tmp_path / "store").total == (2, 300, 2, "exact")


@pytest.mark.parametrize("multi_agent", ["v1", "v2"])
@pytest.mark.parametrize("lines", [1, 4])
def test_a_child_that_completed_and_whose_log_stops_short_is_a_lower_bound(
    tmp_path, read, multi_agent, lines
):
    top = Rollout().turn().call(1000, 10)
    child = Rollout(1, parent=top).turn().call(200, 20).call(300, 30).end()
    items = {
        "v1": {"type": "CollabAgentToolCall", "agents_states": {child.id: {"completed": "Done."}}},
        "v2": {"type": "SubAgentActivity", "kind": "completed", "agent_thread_id": child.id},
    }
    top.spawn(child).now = child.now
    top.event("item_completed", item=items[multi_agent]).end().write(tmp_path)
    whole, child.lines = child.lines, child.lines[:lines]
    child.write(tmp_path)
    assert read(tmp_path).total[3] == "at_least"
    child.lines, child.now = whole, top.now
    child.turn().write(tmp_path, "archived_sessions")  # It has been given more to do.
    assert read(tmp_path).total == (3, 1500, 60, "exact")


@pytest.mark.parametrize("question", ["summary", "spend"])
def test_a_total_says_that_a_parent_is_not_in_it(tmp_path, run, prices, question):
    top = Rollout().turn().call(1000, 10)
    (child := Rollout(1, parent=top).turn().call(200, 20).end()).write(tmp_path)
    words = question, tmp_path, "--prices", prices, "--format", "json"
    assert "above 1 agent whose parent is not in the input" in run(*words).stderr
    top.spawn(child).write(tmp_path)
    assert "parent" not in run(*words).stderr


def test_a_parent_whose_log_stops_before_it_spawned_a_child_is_a_lower_bound(tmp_path, read):
    top = Rollout().turn().call(1000, 10)
    write(tmp_path, top, child := Rollout(1, parent=top).turn().call(200, 20).end())
    assert read(tmp_path).total == (2, 1200, 30, "at_least")
    top.spawn(child).write(tmp_path)
    assert read(tmp_path).total == (2, 1200, 30, "exact")
