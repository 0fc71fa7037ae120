import pytest

from tests.support.agent_logs import Printed
from tests.support.streams import Stream
from tests.support.transcripts import Thread, spawn, use

FIRST, SECOND = "msg_0123456789abcdef012345", "msg_0123456789abcdef012346"


def with_a_child():
    """The child's last call, of 300 and 30 tokens, is only in the result's sums."""
    printed = Printed().says(FIRST, 1000, spawn("toolu_1", "Explore"))
    printed.says(SECOND, 200, use("toolu_2"), under="toolu_1").gets("toolu_2", under="toolu_1")
    return printed.gets("toolu_1").result((1000, 100), (1500, 150))


def test_the_result_gives_what_the_replies_leave_out(tmp_path, read):
    seen = read(with_a_child().write(tmp_path))
    assert (seen.total, seen.micro_usd) == ((3, 1500, 150, "exact"), 3000)
    own = seen.rows("SELECT agent, input_tokens, output_tokens FROM agents ORDER BY depth")
    assert own == [("claude-code", 1000, 100), ("Explore", 500, 50)]


def test_a_run_with_no_result_is_a_lower_bound(tmp_path, read):
    assert read(Printed().says(FIRST, 1000).write(tmp_path)).total == (1, 1000, 1, "at_least")


def test_sums_run_on_through_a_process_and_start_again_in_the_next(tmp_path, read):
    printed = Printed().says("a", 100).result((100, 10)).says("b", 200).result((200, 20), (300, 30))
    printed.says("c", 250).result((250, 25))
    assert read(printed.write(tmp_path)).total == (3, 550, 55, "exact")


def test_denials_and_a_refused_call_are_refusals(tmp_path, read):
    printed = Printed().says(FIRST, 10, use("toolu_1"))
    printed.gets("toolu_1", "Permission to use Read has been denied.", failed=True)
    refusal = {"id": "x", "model": "<synthetic>", "content": [{"type": "text", "text": "No."}]}
    printed.add("assistant", message=refusal, api_error_status=402, api_error_type="billing_error")
    printed.result((10, 1), permission_denials=[{"tool_name": "Bash", "tool_use_id": "toolu_9"}])
    codes = [code for _, code in read(printed.write(tmp_path)).refusals]
    assert codes == ["permission_rule", "billing_error", "permission_denied"]


def test_it_gives_way_to_the_transcript(tmp_path, read):
    printed = with_a_child()
    printed.write(tmp_path)
    thread = Thread(session=printed.session)
    for id, sent in (FIRST, 1000), (SECOND, 200), ("msg_unprinted", 300):
        thread.says(id, model="test-model", input_tokens=sent, output=sent // 10)
    thread.write(tmp_path)
    seen = read(tmp_path)
    assert seen.total == (3, 1500, 150, "exact")
    assert seen.rows("SELECT DISTINCT source FROM charges") == [("claude-code",)]


def test_it_gives_way_to_a_ledger(tmp_path, read):
    with_a_child().write(tmp_path)
    stream = Stream()
    tree = stream.tree()
    for id, sent in (FIRST, 1000), (SECOND, 200), ("msg_unprinted", 300):
        tree.call(sent * 2 / 10**6, responseId=id, promptTokens=sent, completionTokens=sent // 10)
    tree.end()
    stream.write(tmp_path / "run.jsonl")
    seen = read(tmp_path)
    assert (seen.total, seen.micro_usd) == ((3, 1500, 150, "exact"), 3000)


def test_a_cost_counts_once_though_its_result_has_no_tokens(tmp_path, read):
    printed = Printed()
    for _ in range(2):
        printed.add("result", subtype="error_max_turns", total_cost_usd=0.5, usage={})
    assert read(printed.write(tmp_path)).micro_usd == 500_000


def transcript_of(printed, *calls):
    thread = Thread(session=printed.session)
    for id, sent in calls:
        thread.says(id, model="test-model", input_tokens=sent, output=sent // 10)
    return thread


@pytest.mark.parametrize(
    "logged",
    [
        [],
        [(FIRST, 1000)],
        [(FIRST, 1000), (SECOND, 200)],
        [(FIRST, 1000), ("msg_of_a_later_run", 9000)],
    ],
)
def test_a_transcript_that_holds_less_is_a_lower_bound(tmp_path, run, read, prices, logged):
    printed, logs = with_a_child(), tmp_path / "logs"
    for path in printed.write(logs), transcript_of(printed, *logged).write(logs):
        run("ingest", path, "--store", tmp_path / "store", "--prices", prices)
    run("convert", logs, "-o", tmp_path / "spans.json", "--prices", prices)
    for name in "logs", "store", "spans.json":
        seen = read(tmp_path / name)
        assert seen.total[1::2] == (sum(n for _, n in logged), "at_least" if logged else "unknown")
        assert "source_total" in seen.analysis.audit()[0]["check"].to_pylist()


def test_copies_of_the_output_and_later_runs_cast_no_doubt(tmp_path, read):
    printed = with_a_child()
    printed.write(tmp_path), printed.write(tmp_path, "copy.jsonl")
    calls = (FIRST, 1000), (SECOND, 200), ("msg_unprinted", 300), ("msg_later", 10)
    transcript_of(printed, *calls).write(tmp_path)
    assert read(tmp_path).total == (4, 1510, 151, "exact")


def test_a_ledger_that_saw_a_part_of_the_run_is_a_lower_bound(tmp_path, read):
    with_a_child().write(tmp_path)
    stream = Stream()
    stream.tree().call(0.002, responseId=FIRST, promptTokens=1000, completionTokens=100).end()
    stream.write(tmp_path / "run.jsonl")
    assert read(tmp_path).total[3] == "at_least"
