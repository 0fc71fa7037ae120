import json
import sqlite3

import pytest

from shp_trace.readers.opencode import database
from tests.support.agent_logs import Sessions, tool_part


@pytest.fixture
def db(tmp_path):
    sessions = Sessions(tmp_path / "data" / "opencode.db")
    yield sessions
    sessions.close()


def test_a_database_in_use_gives_its_tree_and_denials(db, read):
    top = db.session("top")
    counts = {"reasoning": 5, "cache": {"read": 800, "write": 100}, "total": 1015}
    db.call(top, 100, 10, tool_part("task", {}, metadata={"sessionId": "child"}), tokens=counts)
    child = db.session("child", top, "Look around (@explore subagent)")
    rule = tool_part("bash", {"command": "rm a"}, error="The user has specified a rule which")
    lacking = tool_part(
        "invalid", {"tool": "write", "error": "Model tried to call unavailable tool"}
    )
    db.call(child, 20, 2, rule, lacking, tool_part("read", {"filePath": "b"}))
    db.call(top, 0, 0, error={"data": {"statusCode": 402, "message": "No budget."}})
    seen = read(db.path)
    assert seen.tree == [("opencode", 0, None, 1), ("explore", 1, "completed", 1)]
    assert (seen.total, seen.micro_usd) == ((2, 1020, 17, "exact"), 120 + 80 + 200 + 170)
    codes = [("tool", "permission_rule"), ("tool", "tool_not_granted"), ("call", "model_error")]
    assert seen.refusals == codes
    assert ("read", "/srv/app/b") in seen.touched
    assert seen.rows("SELECT title FROM agents ORDER BY depth") == [("Tidy up",), ("Look around",)]


@pytest.mark.parametrize("has_original", [True, False])
def test_what_forks_copy_counts_once(db, read, has_original):
    db.call(db.session("top"), 1000, 10, tool_part("glob", {}))
    for name in "one", "other":
        db.call(db.fork(name, "top"), 100, 1)
    if not has_original:
        db.db.execute("DELETE FROM session WHERE id = 'top'")
    seen = read(db.path)
    assert seen.total == (3, 1200, 12, "exact")
    assert len(seen.touched) == 1


def test_a_session_that_states_more_than_its_messages_is_a_lower_bound(db, read):
    db.call(db.session("top", stated_input=500), 100, 1)
    assert read(db.path).total == (1, 100, 1, "at_least")


@pytest.mark.parametrize("keep", [("ingest", "--store"), ("archive", "--to")])
def test_what_is_kept_follows_the_database_and_loses_nothing(db, tmp_path, run, read, keep):
    def kept():
        said = run(keep[0], db.path, keep[1], tmp_path / "kept").stdout
        seen = read(tmp_path / "kept")
        found = seen.total[:2], len(seen.rows("FROM sources"))
        assert not [f for f in seen.analysis.audit()[0].to_pylist() if f["severity"] == "violation"]
        seen.analysis.close()
        return said, *found

    db.call(db.session("quiet"), 1, 1)
    db.call(db.session("top"), 100, 1)
    assert kept()[1:] == ((2, 101), 2)
    db.call("top", 200, 1)
    said, *found = kept()
    assert found == [(3, 301), 2] and "1 file held nothing new" in said
    db.db.execute("DELETE FROM message WHERE id = (SELECT max(id) FROM message)")  # An undo.
    db.call("top", 400, 1)
    assert kept()[1] == (4, 701)


def test_it_is_left_as_it_was_and_its_credentials_cannot_be_read(db, read):
    db.call(db.session("top"), 100, 1)
    before = db.close().read_bytes()
    assert read(db.path).total[0] == 1
    assert [each.read_bytes() for each in db.path.parent.iterdir()] == [before]
    opened = database._opened(db.path)
    with pytest.raises(sqlite3.DatabaseError, match="prohibited"):
        opened.execute("SELECT value FROM credential")
    opened.close()


@pytest.mark.parametrize(
    ("ended_ms", "more", "certainty"),
    [(9000, {}, "at_least"), (0, {}, "exact"), (9000, {"background": True}, "exact")],
)
def test_a_child_that_completed_and_whose_rows_stop_short_is_a_lower_bound(
    db, read, ended_ms, more, certainty
):
    state = {"metadata": {"sessionId": "child"} | more, "time": {"end": db.now + ended_ms}}
    db.call(db.session("top"), 100, 1, tool_part("task", {}, **state))
    db.call(db.session("child", "top"), 20, 2, finish=None, time={"created": db.now + 1000})
    assert read(db.path).total == (2, 120, 3, certainty)


def test_a_call_that_a_crash_cut_off_is_not_free(db, read):
    db.call(db.session("top"), 100, 1)
    db.call("top", 0, 0, {"type": "step-start"}, finish=None, time={"created": db.now + 1000})
    assert read(db.path).total == (1, 100, 1, "at_least")  # It may be under way.
    db.call("top", 200, 2)
    assert read(db.path).total == (3, 300, 3, "at_least")


def test_what_an_undo_removed_is_found_among_the_events(db, read):
    db.call(db.session("top"), 100, 1)
    db.call("top", 200, 2, tool_part("read", {"filePath": "b"}))
    [(id, message)] = db.db.execute("SELECT id, data FROM message ORDER BY id DESC LIMIT 1")
    events = [("updated", {"info": {"id": id}})]
    events += [("updated", {"info": json.loads(message) | {"id": id}})]
    for part, data in db.db.execute("SELECT id, data FROM part WHERE message_id = ?", [id]):
        events += [("part.updated", {"part": json.loads(data) | {"id": part, "messageID": id}})]
    db.db.execute("CREATE TABLE event (aggregate_id, seq, type, data)")
    for seq, (type, data) in enumerate([*events, ("removed", {"messageID": id})]):
        row = seq, f"message.{type}.1", json.dumps(data)
        db.db.execute("INSERT INTO event VALUES ('top', ?, ?, ?)", row)
    db.db.execute("DELETE FROM part WHERE message_id = ?", [id])
    db.db.execute("DELETE FROM message WHERE id = ?", [id])
    db.call("top", 400, 4)
    seen = read(db.path)
    assert (seen.total, seen.touched) == ((3, 700, 7, "exact"), [("read", "/srv/app/b")])
