"""Which calls are one call, and how sure a sum is. Usage records stand in for any source."""

from decimal import Decimal

import pytest

import shp_trace
from tests.support.agents import write_prices
from tests.support.streams import Stream, one_call, write_json_lines, write_lines
from tests.support.transcripts import Thread, spawn

ID = "chatcmpl-9f8e7d6c5b4a39281706f5e4"


def call(second=0, sent=1000, got=100, model="test-model", **data):
    return second, {"model": model, "promptTokens": sent, "completionTokens": got} | data


def _time(second):
    return f"2026-05-01T00:{second // 60:02}:{second % 60:02}Z"


def load(folder, calls, **options):
    """Put each call in a trace of its own, outside any ledger."""
    records = [
        {"schemaVersion": 1, "type": "usage", "timestamp": _time(second)}
        | {"traceId": f"{n:032x}", "spanId": f"{n:016x}", "data": data}
        for n, (second, data) in enumerate(calls, 1)
    ]
    path = write_json_lines(folder / "calls.jsonl", records)
    return shp_trace.load(path, prices=write_prices(folder), **options)


def seen(by, *more, **data):
    return call(*more, instrumentation=by, **data)


CASES = {
    "one response id": (1, [call(0, responseId=ID), call(50, responseId=ID)]),
    "one request id": (1, [call(0, requestId="req_1"), call(9, requestId="req_1")]),
    "ids tied by a third": (
        1,
        [call(responseId=ID), call(responseId=ID, requestId="req_1"), call(requestId="req_1")],
    ),
    "two responses to one request id": (
        2,
        [call(responseId="a1", requestId="req_1"), call(responseId="a2", requestId="req_1")],
    ),
    "a request id that several responses share ties nothing": (
        3,
        [seen("a", n, responseId=f"{ID}{n}", requestId="req_1") for n in (0, 9)]
        + [seen("b", 30, 400, requestId="req_1")],
    ),
    "two writers count the cache differently": (
        1,
        [seen("a", 0, 400, responseId=ID), seen("b", 0, 1000, responseId=ID)],
    ),
    "one writer gives an id to different tokens": (
        2,
        [call(0, 400, responseId=ID), call(0, 1000, responseId=ID), call(0, 400, responseId=ID)],
    ),
    "a short id with different tokens": (
        2,
        [seen("a", 0, 400, responseId="chatcmpl-7"), seen("b", 0, 1000, responseId="chatcmpl-7")],
    ),
    "a made-up id at two times, each seen twice": (
        2,
        [seen(by, at, responseId="relay") for by, at in zip("abab", (0, 9, 30, 39), strict=True)],
    ),
    "a made-up id that is not short, at two times": (
        2,
        [call(at, responseId="chatcmpl-placeholder") for at in (0, 30)],
    ),
    "a made-up id from two writers, far apart": (
        3,
        [seen(by, at, responseId="relay") for by, at in zip("aab", (0, 9, 600), strict=True)],
    ),
    "a made-up id that each of two writers has once": (
        1,
        [seen("a", 0, responseId="relay"), seen("b", 600, responseId="relay")],
    ),
    "a made-up id, of whose two calls a second writer saw the later": (
        2,
        [seen(by, at, responseId="relay") for by, at in zip("aab", (0, 600, 601), strict=True)],
    ),
    "no id, two instrumentations": (
        1,
        [seen("a", 0), seen("b", 1, model="host/Test-Model-2026-01-01", responseId=ID)],
    ),
    **{
        f"no id, and a model spelled {name}": (
            1,
            [seen("a", model="claude-sonnet-4-5"), seen("b", model=name)],
        )
        for name in (
            "claude-sonnet-4-5@20250929",
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]",
        )
    },
    "one writer gives an id to answers of two lengths": (
        2,
        [call(0, responseId=ID), call(50, got=200, responseId=ID)],
    ),
    "one writer gives an id to two models": (
        2,
        [call(0, responseId=ID), call(50, model="other", responseId=ID)],
    ),
    "no id, one instrumentation": (2, [seen("a"), seen("a")]),
    "no id, two calls each seen twice": (2, [seen("a"), seen("a"), seen("b"), seen("b")]),
    "no id, other times": (2, [seen("a", 0), seen("b", 3)]),
    "no id, other tokens": (2, [seen("a"), seen("b", got=101)]),
    "no id, other models": (2, [seen("a"), seen("b", model="test-model-mini")]),
    "ids that differ": (2, [seen("a", responseId="a1"), seen("b", responseId="a2")]),
}


@pytest.mark.parametrize("case", CASES)
def test_each_call_counts_once(tmp_path, case):
    expected, calls = CASES[case]
    with load(tmp_path, calls) as analysis:
        (row,) = analysis.sql("SELECT count(*) AS n FROM records").to_pylist()
    assert row["n"] == expected


def test_a_child_whose_calls_count_in_a_ledger_is_not_unknown(tmp_path, stream):
    main = Thread().says("m1", spawn("t1", "Plan")).gets("t1", toolUseResult={"agentId": "a1"})
    main.write(tmp_path), Thread("a1").says("m2").write(tmp_path)
    root = stream.tree()
    root.child().call(0.5, responseId="m1").call(0.25, responseId="m2").end()
    root.end()
    stream.write(tmp_path / "events.jsonl")
    with shp_trace.load(tmp_path) as analysis:
        (row,) = analysis.summary().to_pylist()
    assert (row["total_usd"], row["calls"], row["certainty"]) == (Decimal("0.75"), 2, "exact")


def test_a_sum_is_as_sure_as_its_parts(tmp_path):
    low, high = ({"certainty": way, "advice": f"Mend {way}."} for way in ("at_least", "at_most"))
    rows = {
        "exact": [{}, {"incomplete": True, "costUSD": 1}],
        "at_least": [{}, low, {"incomplete": True}],
        "at_most": [{}, high],
        "estimate": [low, high],
        "unknown": [{"promptTokens": None}],
    }
    calls = [call(provider=name, **data) for name, each in rows.items() for data in each]
    with load(tmp_path, calls) as analysis:
        spent = analysis.spend("provider").to_pylist()
        assert {row["provider"]: row["certainty"] for row in spent} == {name: name for name in rows}
        assert analysis.summary()["certainty"].to_pylist() == ["estimate"]
        assert {"May be low: Mend at_least.", "May be high: Mend at_most."} <= {*analysis.caveats()}


def test_a_skipped_line_makes_its_file_and_the_total_a_lower_bound(tmp_path):
    load(tmp_path, [call()]).close()
    with (tmp_path / "calls.jsonl").open("a") as file:
        file.write('{"type": "usage", "da')
    with shp_trace.load(tmp_path, prices=write_prices(tmp_path)) as analysis:
        tables = analysis.summary(), analysis.spend("model")
        assert [table["certainty"].to_pylist() for table in tables] == [["at_least"]] * 2


def total(analysis):
    (row,) = analysis.summary().to_pylist()
    return row["total_usd"], row["calls"], row["certainty"]


def test_of_two_copies_the_fuller_counts(tmp_path):
    with load(tmp_path, [call(0, got=7, responseId=ID), call(1, responseId=ID)]) as analysis:
        assert total(analysis) == (Decimal("0.002"), 1, "exact")


def test_what_a_ledger_paid_outranks_a_fuller_copy_and_is_never_a_copy_itself(tmp_path):
    stream = Stream()
    for by, id in (("a", ID), ("b", ID), ("c", None)):
        one_call(stream.at("2026-05-01T00:00:00"), 0.5, responseId=id, instrumentation=by)
    stream.write(tmp_path / "events.jsonl")
    load(tmp_path, [call(got=200, responseId=ID)]).close()
    with shp_trace.load(tmp_path, prices=write_prices(tmp_path)) as analysis:
        assert total(analysis) == (Decimal("1.5"), 3, "exact")


def test_the_request_of_a_copy_is_not_left_unanswered(tmp_path, stream):
    for _ in range(2):
        stream.turn().call(responseId=ID)
    with shp_trace.load(stream.write(tmp_path / "events.jsonl")) as analysis:
        assert total(analysis) == (Decimal("0.002"), 1, "exact")


def test_a_second_copy_of_a_file_and_its_conversion_add_nothing(run, tmp_path, stream):
    path = one_call(stream).write(tmp_path / "events.jsonl")
    write_lines(tmp_path / "longer.jsonl", one_call(stream, 0.5).lines())
    run("convert", path, "-o", tmp_path / "traces.json")
    with shp_trace.load(tmp_path) as analysis:
        assert total(analysis) == (Decimal("0.502"), 2, "exact")


@pytest.mark.parametrize(("ids", "expected"), [({}, 1), ({"requestId": "req_2"}, 2)])
def test_a_transcript_s_call_is_known_by_its_tokens_where_its_copy_has_no_id(
    tmp_path, ids, expected
):
    main = Thread().says("m1", model="test-model")
    main.lines[-1] |= {"timestamp": "2026-05-01T00:00:01Z", "requestId": "req_1"}
    load(tmp_path, [seen("a", 9, **ids)]).close()
    with shp_trace.load(main.write(tmp_path), tmp_path / "calls.jsonl") as analysis:
        assert analysis.summary()["calls"].to_pylist() == [expected]
