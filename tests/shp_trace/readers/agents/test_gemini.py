import json

import pytest

from tests.support.agent_logs import Chat


def test_a_message_counts_once_with_its_thoughts_and_after_a_rewind(tmp_path, read):
    chat = Chat("top").call(1000, 10, cached=900, thoughts=5)
    chat.tool("read_file", {"file_path": "a.txt"}, {"output": "Text."})
    chat.lines += [{"$rewindTo": chat.lines[1]["id"]}, {"$set": {"summary": "Tidy up"}}]
    seen = read(chat.write(tmp_path))
    assert (seen.total, seen.micro_usd) == ((1, 1000, 15, "exact"), 100 + 90 + 150)
    assert seen.touched == [("read", "/srv/app/a.txt")]
    assert seen.rows("SELECT title, project FROM trees") == [("Tidy up", "/srv/app")]


def test_children_have_their_names_and_outcomes_also_while_they_run(tmp_path, read):
    top = Chat("top")
    done, running = Chat("done", 1, top).call(20, 2), Chat("running", 2, top, "Look.").call(30, 3)
    refused = Chat("refused", 3, top)
    top.call(1, 1).spawn(done)
    top.call(2, 1).tool("invoke_agent", {"agent_name": "scout", "prompt": "Look."})
    top.call(3, 1).spawn(refused, "writer", 'failed.\n{"code": 400, "status": "NO_BUDGET"}')
    for chat in top, done, running, refused:
        chat.write(tmp_path)
    seen = read(tmp_path)
    children = [("reviewer", 1, "completed", 1), ("scout", 1, "unfinished", 1)]
    assert seen.tree == [("gemini", 0, None, 3), *children, ("writer", 1, "failed", 0)]
    assert (seen.total, seen.refusals) == ((5, 56, 8, "exact"), [("call", "no_budget")])


def test_denials_are_refusals_and_a_failed_command_is_not(tmp_path, read):
    chat = Chat("top").call(1, 1)
    chat.tool(
        "run_shell_command", {"command": "rm a"}, {"error": "Tool execution denied by policy."}
    )
    chat.call(2, 1).tool("run_shell_command", {"command": "ls b"}, {"output": "Exit Code: 2"})
    chat.call(3, 1).tool("write_file", {"file_path": "c"})
    answer = {
        "id": chat.lines[-1]["toolCalls"][0]["id"],
        "response": {"error": "Unauthorized tool call"},
    }
    seen = read(chat.add("user", content=[{"functionResponse": answer}]).write(tmp_path))
    assert seen.refusals == [("tool", "permission_rule"), ("tool", "tool_not_granted")]
    assert seen.rows("SELECT executed, failed FROM tool_calls WHERE code IS NULL") == [(True, True)]


def test_an_older_chat_is_one_document_and_its_resumed_copy_adds_nothing(tmp_path, read):
    chat = Chat("top").call(100, 1)
    older = tmp_path / "session-top.json"
    older.write_text(json.dumps(chat.lines[0] | {"messages": chat.lines[1:]}, indent=2))
    assert read(older).total == (1, 100, 1, "exact")
    chat.call(200, 1).write(tmp_path)
    assert read(tmp_path).total == (2, 300, 2, "exact")


def test_a_reply_with_no_tokens_is_not_free(tmp_path, read):
    chat = Chat("top").call(100, 1).add("gemini", content="More.", model="test-model")
    assert read(chat.write(tmp_path)).total == (2, 100, 1, "at_least")


@pytest.mark.parametrize("lines", [1, 2, 5, 6])
def test_a_child_that_completed_and_whose_log_stops_short_is_a_lower_bound(tmp_path, read, lines):
    top = Chat("top")
    child = Chat("child", 1, top).call(20, 2).tool("glob", {}, {"output": "a"})
    child.add("user", content=[]).call(30, 3).tool("complete_task", {}, {"output": "Done."})
    top.call(1, 1).spawn(child).write(tmp_path)
    whole, child.lines = child.lines, child.lines[:lines]
    child.write(tmp_path)
    assert read(tmp_path).total[3] == "at_least"
    child.lines = whole
    child.write(tmp_path / "copy")
    assert read(tmp_path).total == (3, 51, 6, "exact")


def test_a_parent_whose_log_stops_before_it_spawned_a_child_is_a_lower_bound(tmp_path, read):
    top = Chat("top").call(1, 1)
    top.write(tmp_path), Chat("child", 1, top).call(20, 2).write(tmp_path)
    assert read(tmp_path).total == (2, 21, 3, "at_least")


def rewound(chat):
    chat.lines.append({"$rewindTo": chat.lines[1]["id"]})
    return chat


@pytest.mark.parametrize(
    ("then", "certainty"),
    [
        (lambda chat: chat.tool("google_web_search", {}, {"output": "Found."}), "at_least"),
        (lambda chat: chat.tool("web_fetch", {}, {"output": "A page."}), "at_least"),
        (lambda chat: chat.tool("web_fetch", {}, {"error": "Tool execution blocked"}), "exact"),
        (lambda chat: chat.add("user", content=[{"text": "<state_snapshot>So far"}]), "at_least"),
        (
            lambda chat: chat.add("user", content=[{"functionResponse": "<state_snapshot>"}]),
            "exact",
        ),
        (lambda chat: rewound(chat.add("user", content="More.")), "at_least"),
        (
            lambda chat: rewound(chat.add("user")).add("error", content='[API Error: "code": 429]'),
            "exact",
        ),
    ],
)
def test_a_call_that_the_chat_shows_and_does_not_count(tmp_path, read, then, certainty):
    path = then(Chat("top").call(100, 1)).write(tmp_path)
    assert read(path).total[1:] == (100, 1, certainty)
