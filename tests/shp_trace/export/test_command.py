import json
from itertools import cycle

import pytest

from tests.support.otlp import total
from tests.support.receivers import BAD_DATA, DROP, THROTTLE, Act, dead_endpoint
from tests.support.spans import SPANS_PER_TREE, tree_records, write_records, write_trees
from tests.support.streams import Stream, write_lines
from tests.support.traces import CHAT, agent, span, write_trace
from tests.support.transcripts import Thread, family, use


@pytest.fixture
def export(run, tmp_path):
    def counts(receiver, *words, status=0):
        flags = [*receiver.flags, "--checkpoint", tmp_path / "checkpoint", "--format", "json"]
        return json.loads(run("export", *words, *flags, status=status).stdout)

    return counts


@pytest.mark.parametrize("trees", [80, pytest.param(4000, marks=pytest.mark.integration)])
def test_every_span_arrives_once_through_throttling_drops_and_a_size_limit(
    export, receiver, tmp_path, trees
):
    path = write_trees(tmp_path / "e.jsonl", trees)
    receiver.script, receiver.max_bytes = cycle([Act(), THROTTLE, Act(), DROP, Act()]), 200_000
    assert export(receiver, path)["delivered"] == trees * SPANS_PER_TREE
    again = export(receiver, path)
    assert (again["delivered"], again["already_sent"]) == (0, trees * SPANS_PER_TREE)
    stored = receiver.times_stored
    assert (len(stored), set(stored.values())) == (trees * SPANS_PER_TREE, {1})


def test_a_later_run_sends_only_what_did_not_arrive(export, receiver, tmp_path):
    path = write_trees(tmp_path / "e.jsonl", 100)
    receiver.will(Act(), BAD_DATA)
    first = export(receiver, path, status=1)
    assert (first["delivered"], first["undelivered"]) == (len(receiver.times_stored), 1000)
    assert export(receiver, path)["delivered"] == 1000
    assert set(receiver.times_stored.values()) == {1}


def test_rejection_in_part_stays_a_failure(export, receiver, tmp_path):
    path = write_trees(tmp_path / "e.jsonl", 2)
    receiver.will(Act(reject=7, message="too old"))
    assert export(receiver, path, status=1)["undelivered"] == 7
    second = export(receiver, path, status=1)
    assert (second["undelivered"], second["already_sent"], len(receiver.spans)) == (7, 43, 43)


def test_spans_wait_for_their_end_across_growth_and_rotation(export, http, run, tmp_path):
    records, path = tree_records(1), tmp_path / "e.jsonl"
    whole = write_records(tmp_path / "whole", records)
    assert export(http, write_records(path, records[:9]))["waiting"] == 3
    export(http, write_records(path, records[9:20]))
    path.unlink()
    assert export(http, write_records(path, records[20:]))["waiting"] == 0
    in_parts = sorted(http.spans, key=lambda span: span.span_id)
    http.requests.clear()
    run("export", whole, *http.flags)
    assert in_parts == sorted(http.spans, key=lambda span: span.span_id)


def test_spans_that_never_end_go_on_request_and_are_marked(export, http, tmp_path):
    path = write_records(tmp_path / "e.jsonl", tree_records(1)[:4])
    assert export(http, path)["delivered"] == 1
    assert export(http, path, "--send-unfinished")["delivered"] == 2
    assert [span.attributes.get("shp.unfinished") for span in http.spans] == [None, True, True]


def test_a_turns_calls_wait_for_the_cost_that_it_will_state(export, http, shellpilot, tmp_path):
    stream, *prices = shellpilot(2)
    lines = stream.read_text().splitlines()
    for end in (8, 30, None):
        export(http, write_lines(tmp_path / "e.jsonl", lines[:end]), *prices)
    assert total(http.spans, "shp.cost.usd") == 0.20195


def test_a_line_too_large_for_the_default_memory_is_sent(export, http, run, tmp_path):
    stream = Stream()
    stream.tree().child().call().end(content="word " * 4_000_000).root.end()
    path = stream.write(tmp_path / "e.jsonl")
    refused = run("export", path, *http.flags, "--memory-limit", "300MB", status=2)
    assert "Raise --memory-limit" in refused.stderr
    assert export(http, path)["delivered"] == len(http.spans) == 3


def test_transcripts_go_as_genai_traces(export, http, tmp_path):
    family(tmp_path / "logs")
    export(http, tmp_path / "logs")
    assert {"invoke_agent Explore", "chat big", "execute_tool Bash"} < {s.name for s in http.spans}
    assert total(http.spans, "gen_ai.usage.input_tokens") == 4000


def resumed(thread):
    later = Thread(session="resumed")
    later.lines = [line | {"sessionId": "resumed"} for line in thread.lines]
    return later


@pytest.mark.parametrize("first_sent", ["original", "resumed"])
def test_a_call_goes_once_whichever_copy_is_at_hand(export, http, tmp_path, first_sent):
    logs, original = tmp_path / "logs", Thread().says("msg_1", use("toolu_1")).gets("toolu_1")
    later = resumed(original).says("msg_2")
    if first_sent == "original":
        path = original.write(logs)
        export(http, logs)
        path.unlink()
        later.write(logs)
    else:
        later.write(logs)
        export(http, logs)
        original.write(logs)
    export(http, logs)
    assert total(http.spans, "gen_ai.usage.input_tokens") == 2000
    assert [span.name for span in http.spans].count("execute_tool Bash") == 1


def test_a_copy_of_a_call_that_never_arrived_is_sent(export, http, tmp_path):
    logs, original = tmp_path / "logs", Thread().says("msg_1")
    path = original.write(logs)
    http.will(BAD_DATA)
    export(http, logs, status=1)
    path.unlink()
    resumed(original).write(logs)
    export(http, logs)
    assert total(http.spans, "gen_ai.usage.input_tokens") == 1000


def test_another_call_under_a_reused_id_is_sent(export, http, tmp_path):
    for tokens in (1000, 30):
        call = CHAT | {"gen_ai.response.id": "chatcmpl-7", "gen_ai.usage.input_tokens": tokens}
        export(http, write_trace(tmp_path / "t.json", span(call)))
    assert total(http.spans, "gen_ai.usage.input_tokens") == 1030


@pytest.mark.parametrize("order", [1, -1])
def test_a_span_with_no_id_is_known_two_minutes_from_its_transcript(export, http, tmp_path, order):
    thread, spans = Thread().says("msg_1", model="test-model"), span(agent("a"), span(CHAT))
    for line in thread.lines:
        line["timestamp"] = "2026-04-30T23:58:30Z"
    may_ns = 1_777_593_600 * 10**9
    for each in spans:
        each |= {"startTimeUnixNano": str(may_ns), "endTimeUnixNano": str(may_ns + 20 * 10**9)}
    for path in [thread.write(tmp_path), write_trace(tmp_path / "t.json", spans)][::order]:
        export(http, path)
    assert total(http.spans, "gen_ai.usage.input_tokens") == 1000


def test_a_reply_that_is_still_being_logged_waits_for_its_count(export, http, tmp_path):
    thread = Thread().says("msg_1", output=1, stop=None).says("msg_2", output=1, stop=None)
    assert export(http, thread.write(tmp_path / "logs"))["waiting"] == 1
    assert export(http, thread.says("msg_2").write(tmp_path / "logs"))["waiting"] == 0
    assert total(http.spans, "gen_ai.usage.output_tokens") == 101


def test_a_dead_backend_is_a_counted_failure_and_headers_stay_secret(run, tmp_path):
    path = write_trees(tmp_path / "e.jsonl", 1)
    flags = [
        "--header",
        "authorization=Bearer hush",
        "--checkpoint",
        tmp_path / "c",
        "--retries",
        "1",
    ]
    with dead_endpoint() as url:
        result = run("export", path, "--endpoint", url, *flags, status=1)
    assert "25 spans did not arrive" in result.stderr
    assert "hush" not in result.output
    assert b"hush" not in (tmp_path / "c").read_bytes()
