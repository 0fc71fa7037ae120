import copy
import random
from decimal import Decimal

import pytest

from tests.support.streams import write_json_lines
from tests.support.transcripts import PRICES, SECRET_TEXT, Thread, family, spawn, use

CALL = Decimal("0.002")


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "projects"


@pytest.fixture
def read(ask, logs, tmp_path):
    (tmp_path / "prices.toml").write_text(PRICES)
    return lambda question: ask(question, logs, "--prices", tmp_path / "prices.toml")


def shape(rows):
    return [(row["agent"], row["depth"], row["outcome"], row["subtree_usd"]) for row in rows]


FAMILY = [
    ("claude-code", 0, None, 4 * CALL),
    ("Plan", 1, "completed", 2 * CALL),
    ("Explore", 2, "completed", CALL),
]


def test_children_stand_at_their_true_depth_with_their_denials(read, logs):
    family(logs)
    assert shape(read("tree")) == FAMILY
    assert [(r["agent"], r["code"], r["line"]) for r in read("refusals")] == [
        ("Explore", "permission_rule", 2)
    ]
    assert {row["recorded"] for row in read("attenuation")} == {False}


def test_the_order_of_lines_does_not_matter(read, logs):
    for path in family(logs)[1]:
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(reversed(lines)))
    assert shape(read("tree")) == FAMILY


def test_a_streamed_call_counts_once_at_its_largest_output(read, logs):
    main = Thread()
    for output, stop in random.Random(1).sample([(1, None), (40, None), (100, "end_turn")], 3):
        main.says("m1", output=output, stop=stop)
    main.says("m2", output=0, stop=None).says("m3", model="<synthetic>").write(logs)
    summary = read("summary")
    assert (summary["calls"], summary["output_tokens"], summary["incomplete_calls"]) == (2, 100, 1)


@pytest.mark.parametrize("fork", ["00000000-0000-0000-0000-000000000001", "f" * 32])
def test_a_fork_pays_only_for_what_it_adds(read, logs, fork):
    main, _ = family(logs)
    forked = Thread(session=fork)
    forked.lines = [line | {"sessionId": fork} for line in copy.deepcopy(main.lines)]
    forked.says("m9").write(logs)
    assert sorted(shape(read("tree")), key=str) == sorted(
        [*FAMILY, ("claude-code", 0, None, CALL)], key=str
    )
    assert read("summary")["unknown_cost_agents"] == 0


def test_each_kind_of_token_has_its_own_price(read, logs):
    split = {"ephemeral_5m_input_tokens": 3000, "ephemeral_1h_input_tokens": 2000}
    advice = {"type": "advisor_message", "model": "big", "input_tokens": 1000, "output_tokens": 100}
    cache = {"cache_read_input_tokens": 10000, "cache_creation_input_tokens": 5000}
    Thread().says(
        "m1", **cache, cache_creation=split, iterations=[{"type": "message"}, advice]
    ).write(logs)
    assert read("summary")["total_usd"] == 2 * CALL + Decimal("0.001") + Decimal("0.014")


def test_fast_mode_is_not_priced_as_the_plain_model(read, logs):
    Thread().says("m1", speed="fast").write(logs)
    assert read("summary")["unpriced_calls"] == 1


def test_a_missing_child_is_unknown_and_a_denied_one_never_was(read, logs):
    main = Thread().says("m1", spawn("t1", "Gone"), spawn("t2", "Denied"))
    main.gets("t1", toolUseResult={"status": "completed", "agentId": "a1", "totalTokens": 47145})
    main.gets("t2", True, toolUseResult="User rejected tool use").write(logs)
    assert shape(read("tree"))[1:] == [("Gone", 1, "completed", None)]
    assert [row["code"] for row in read("refusals")] == ["user_rejected"]


def test_progress_lines_link_a_child_and_add_no_cost(read, logs):
    child = Thread("a1").says("m2")
    data = {"type": "agent_progress", "agentId": "a1", "message": child.lines[-1]}
    Thread().says("m1", spawn("t1", "Plan")).add("progress", data=data, parentToolUseID="t1").write(
        logs
    )
    child.write(logs)
    assert shape(read("tree")) == [
        ("claude-code", 0, None, 2 * CALL),
        ("Plan", 1, "unfinished", CALL),
    ]


def test_background_children_workflows_and_compaction(read, logs):
    main = Thread().says("m1", spawn("t1", "Plan"), use("t2", "Workflow"))
    main.gets("t1", toolUseResult={"status": "async_launched", "agentId": "a1"})
    main.gets("t2", toolUseResult={"status": "async_launched", "runId": "wf_1", "taskId": "w"})
    for task, status in (("a1", "killed"), ("w", "completed")):
        text = f"<task-notification><task-id>{task}</task-id><status>{status}</status>"
        main.add("queue-operation", content=text)
    main.write(logs)
    Thread("a1").says("m2").write(logs)
    Thread("a2").says("m3").write(logs, "workflows/wf_1", agentType="Step")
    Thread("acompact-1").says("m4").write(logs)
    assert set(shape(read("tree"))[1:]) == {
        ("Plan", 1, "cancelled", CALL),
        ("workflow", 1, "completed", CALL),
        ("compaction", 1, None, CALL),
        ("Step", 2, None, CALL),
    }


def test_an_old_inline_child_is_found_by_its_prompt(read, logs):
    main = Thread().says("m1", spawn("t1", "Plan", "Plan it."))
    inline = [line | {"agentId": None} for line in Thread("x", prompt="Plan it.").says("m2").lines]
    write_json_lines(logs / "s.jsonl", [*main.lines, *inline, main.gets("t1").lines[-1]])
    assert shape(read("tree"))[1:] == [("Plan", 1, "completed", CALL)]


def test_torn_lines_and_bad_counts_are_named_and_cut_text_is_fine(read, run, logs):
    path = Thread(prompt="cut \ud83d").says("m1").says("m2", input_tokens="many").write(logs)
    with path.open("a") as file:
        file.write('{"type":"brand-new","sessionId":"s"}\n{"type":"assistant","mess')
    summary = read("summary")
    assert (summary["total_usd"], summary["unknown_calls"], summary["bad_lines"]) == (CALL, 1, 1)
    said = run("summary", logs).stderr
    assert ":3: promptTokens is not a number" in said
    assert "1 transcript line of unknown types" in said


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e999"])
@pytest.mark.parametrize("count", ["input_tokens", "cache_read_input_tokens"])
def test_a_count_that_is_not_finite_is_named_and_not_taken_for_none(read, run, logs, count, number):
    path = Thread().says("m1").says("m2", **{count: "?"}).write(logs)
    path.write_text(path.read_text().replace('"?"', number))
    summary = read("summary")
    assert (summary["total_usd"], summary["certainty"]) == (CALL, "at_least")
    assert f"{path}:3: " in run("summary", logs).stderr


def test_an_id_or_a_name_that_was_cut_within_a_character_is_kept(read, logs):
    Thread().says("m1 \ud83d", spawn("t1", "Plan \ud83d")).gets("t1").write(logs)
    assert [row["agent"] for row in read("tree")] == ["claude-code", "Plan ?"]
    assert read("summary")["total_usd"] == CALL


def test_no_text_leaves_the_transcripts_unless_asked_for(run, logs, tmp_path):
    family(logs)
    run("report", logs, "-o", tmp_path / "report.html")
    run("ingest", logs, "--store", tmp_path / "store")
    run("archive", logs, "--to", tmp_path / "archive")
    kept = [
        run("sql", "FROM events", "--format=csv", tmp_path / name).stdout
        for name in ("store", "archive")
    ]
    shown = [run("convert", logs).stdout, (tmp_path / "report.html").read_text()]
    assert not any(SECRET_TEXT in text for text in kept + shown)
    assert SECRET_TEXT in run("convert", logs, "--include-content").stdout


def test_a_secret_in_dropped_text_is_still_found(read, logs):
    Thread(prompt="My key is AKIA" + "A" * 16).says("m1").write(logs)
    (found,) = (row for row in read("audit") if row["check"] == "secret_in_record")
    assert (found["severity"], found["line"]) == ("warning", 1)
