"""All the programs at once: in their usual folders, beside a ledger, and with bad input."""

import json
import os
import random

import pytest

from shp_trace.core.errors import InputError
from shp_trace.engine.pieces import pieces_of, read_piece
from shp_trace.engine.reading import Reading
from shp_trace.readers.inputs import find_inputs
from tests.conftest import LOG_VARIABLES
from tests.support.agent_logs import START, Chat, Printed, Rollout, Sessions, tool_part
from tests.support.streams import Stream
from tests.support.transcripts import Thread, spawn, use

SENT = {"claude-code": 1, "codex": 20, "opencode": 300, "gemini": 4000}
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))


def write_logs(claude, codex, opencode, gemini):
    """Each program makes one call of its `SENT` tokens. The last three remove a file too."""
    thread = Thread()
    thread.says("msg_1", model="test-model", input_tokens=1, output=5)
    thread.write(claude / "projects")
    Rollout().turn().call(20, 5).tool("shell", {"command": ["rm", "a"]}, "Gone.").write(codex)
    db = Sessions(opencode)
    db.call(db.session("top"), 300, 5, tool_part("bash", {"command": "rm a"}))
    db.close()
    chat = Chat("top-chat").call(4000, 5)
    chat.tool("run_shell_command", {"command": "rm a"}, {"output": ""}).write(gemini / ".gemini")


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    for name in (*LOG_VARIABLES, "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "[me]"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "[me]"


@pytest.fixture
def home(empty_home):
    database = empty_home / ".local/share/opencode/opencode.db"
    write_logs(empty_home / ".claude", empty_home / ".codex", database, empty_home)
    return empty_home


def by_source(ask, *words):
    return {row["source"]: row["input_tokens"] for row in ask("spend", "--by", "source", *words)}


def test_with_no_input_the_usual_folders_are_read(home, ask):
    assert by_source(ask) == SENT
    assert by_source(ask, "--source", "codex") == {"codex": 20}


def test_each_programs_variable_is_honoured(empty_home, tmp_path, monkeypatch, ask):
    places = [tmp_path / name for name in LOG_VARIABLES]
    write_logs(*places)
    for name, place in zip(LOG_VARIABLES, places, strict=True):
        monkeypatch.setenv(name, str(place))
    assert by_source(ask) == SENT


@pytest.mark.parametrize(
    "command", "summary tree refusals touched audit report explain policy".split()
)
def test_each_question_says_what_it_found(home, run, command):
    said = run(command).stderr
    assert all(f"Found 1 {source} log in {home}" in said for source in SENT)


def test_with_nothing_found_it_says_where_it_looked(empty_home, run):
    (empty_home / ".codex" / "sessions").mkdir(parents=True)
    said = run("summary", status=2).stderr
    assert all(
        str(empty_home / name) in said for name in (".claude", ".codex", ".local", ".gemini")
    )
    assert "shp-trace demo" in said


@pytest.mark.parametrize("command", ["convert", "export", "archive"])
def test_nothing_is_sent_on_unless_it_is_named(home, run, command):
    assert "Missing argument" in run(command, status=2).stderr


def test_a_source_can_be_picked_from_files_a_store_and_an_archive(home, run, ask):
    assert "Found 1 codex log" in run("ingest", "--store", "store").stderr
    run("archive", home, "--to", "archive")
    for kept in home, "store", "archive":
        picked = by_source(ask, kept, "--source", "gemini", "--source", "opencode")
        assert picked == {"gemini": 4000, "opencode": 300}
        assert "No otlp log is in" in run("summary", kept, "--source", "otlp", status=2).stderr


def test_a_policy_judges_each_program(home, tmp_path, ask):
    (tmp_path / "policy.toml").write_text('deny = ["Shell(rm)"]')
    findings = ask("audit", "--policy", "policy.toml", status=1)
    assert [f["check"] for f in findings if f["severity"] == "violation"] == ["outside_policy"] * 3


def test_a_file_that_cannot_be_read_is_named_and_stops_no_other(home, run):
    sessions = home / ".codex" / "sessions"
    whole = next(sessions.iterdir()).read_text()
    (sessions / "wide.jsonl").write_text(whole, "utf-16")
    (sessions / "begun.jsonl").write_text(whole[:30])
    (sessions / "notes.txt").write_text("Hello.")
    (home / ".local/share/opencode/opencode-dev.db").write_bytes(b"SQLite format 3\0" + bytes(200))
    done = run("summary", "--format", "json")
    assert json.loads(done.stdout)["input_tokens"] == sum(SENT.values())
    assert json.loads(done.stdout)["bad_lines"] == 2
    assert "wide.jsonl:1: skipped: this log is saved as UTF-16" in done.stderr
    assert "opencode-dev.db:1: skipped: cannot be read as OpenCode's" in done.stderr
    assert "wide.jsonl: skipped" in run("ingest", "--store", "store").stderr


def test_a_log_that_claude_code_saved_as_a_tools_output_does_not_count(home, ask):
    Thread(session="b" * 32).says("msg_2").write(home / ".claude/projects/p/s/tool-results")
    assert by_source(ask) == SENT


@pytest.mark.parametrize(("seconds", "calls"), [(100, 4), (3600, 7)])
def test_a_ledger_and_a_log_with_no_ids_count_a_call_once(home, run, read, seconds, calls):
    stream = Stream()
    stream.now = int(START.timestamp() + seconds) * 10**9
    tree = stream.tree()
    for sent in 20, 300, 4000:
        tree.call(
            0.01, model="test-model", responseId=f"r{sent}", promptTokens=sent, completionTokens=5
        )
    tree.end()
    stream.write(ledger := home.with_name("run.jsonl"))
    for each in home, ledger:
        run("ingest", each, "--store", "store")
    assert read(home, ledger).total[0] == read("store").total[0] == calls


def _rich_logs():
    top = Rollout(records=True).turn().call(10, 1)
    item = {"type": "CommandExecution", "command": ["ls"], "parsed_cmd": [{"type": "read"}]}
    top.tool("exec", "run()", [{"text": "Done"}], item).spawn(Rollout(1))
    top.end(error={"message": "status 400", "codex_error_info": {"a": {"http_status_code": 400}}})
    chat = Chat("top").call(10, 1).spawn(Chat("child")).call(20, 1, thoughts=1)
    printed = Printed().says("a", 10, spawn("s", "Explore")).says("b", 5, use("t"), under="s")
    printed.gets("t", under="s").gets("s").result((10, 2), (30, 9))
    return top, Rollout(2, fork=Rollout().turn().call(5, 1)).turn().call(6, 1), chat, printed


_ODD = [None, True, -1, 0, 1.5, 10**30, 1e308, "", "x", "\ud800", [], [None], [[]], {}, {"a": None}]


def _spoiled(value, rng):
    """Put something odd in one place."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice(_ODD)
    value, key = value.copy(), rng.choice(list(value if type(value) is dict else range(len(value))))
    value[key] = _spoiled(value[key], rng)
    return value


def _read_all(path, scratch):
    """Give the number of rows that were made of a file, or 0 for a clear error."""
    try:
        pieces = pieces_of(find_inputs([str(path)], scratch).sources)
        done = [read_piece(Reading(include_content=True).wanted, piece) for piece in pieces]
    except InputError:
        return 0
    return sum(batch.num_rows for each in done for _, batch in each.batches)


@pytest.mark.parametrize("nth", range(4))
def test_a_spoiled_log_gives_an_answer_or_a_clear_error(tmp_path, nth):
    rng, lines, path, answers = random.Random(nth), _rich_logs()[nth].lines, tmp_path / "log", 0
    for _ in range(ROUNDS):
        spoiled = [_spoiled(line, rng) if rng.random() < 0.3 else line for line in lines]
        text = "\n".join(map(json.dumps, spoiled))
        path.write_text(text[: rng.choice([None, None, rng.randrange(len(text))])])
        answers += bool(_read_all(path, tmp_path))
    assert answers > ROUNDS / 2


def test_a_spoiled_database_gives_an_answer_or_a_clear_error(tmp_path):
    rng, db = random.Random(0), Sessions(tmp_path / "opencode.db")
    task = tool_part("task", {"description": "Go"}, metadata={"sessionId": "c"}, time={"start": 1})
    db.call(db.session("top"), 10, 1, task, error={"data": {"statusCode": 400}})
    db.call(db.session("c", "top"), 10, 1, {"type": "step-finish", "tokens": {"input": 1}})
    rows = [
        (t, *row) for t in ("message", "part") for row in db.db.execute(f"SELECT id, data FROM {t}")
    ]
    for _ in range(ROUNDS):
        for table, id, data in rows:
            data = json.dumps(_spoiled(json.loads(data), rng)) if rng.random() < 0.4 else data
            db.db.execute(f"UPDATE {table} SET data = ? WHERE id = ?", [data, id])
        assert _read_all(db.path, tmp_path)
    whole = db.close().read_bytes()
    for _ in range(ROUNDS):
        at = rng.randrange(len(whole))
        db.path.write_bytes(whole[:at] + rng.randbytes(40) + whole[at + 40 :])
        _read_all(db.path, tmp_path)


@pytest.mark.parametrize(
    ("policy", "forbidden"),
    [
        ('deny = ["Mcp(github/delete_*)", "Mcp(my_shop)"]', 4),
        ('allow = ["Mcp(github)", "Mcp(my_shop/buy)"]', 0),
        ('allow = ["Mcp(github/get_issue)"]', 4),
    ],
)
def test_mcp_rules_judge_tools_that_are_named_server_and_tool(tmp_path, read, policy, forbidden):
    db, chat = Sessions(tmp_path / "opencode.db"), Chat("top")
    db.call(db.session("top"), 1, 1, tool_part("plan_exit", {}))
    for name in "github_delete_repo", "github_get_issue", "my_shop_buy":
        db.call("top", 1, 1, tool_part(name, {}))
        chat.call(1, 1).tool(f"mcp_{name}", {}, {"output": ""})
    (path := tmp_path / "policy.toml").write_text(policy)
    found = read(db.close(), chat.write(tmp_path)).analysis.audit(policy=path)[0].to_pylist()
    assert [f["severity"] for f in found] == ["violation"] * forbidden
