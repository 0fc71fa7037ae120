"""A converted trace is as sure as its log, for the same reasons."""

import pytest

import shp_trace
from tests.support.streams import Stream, one_call, write_lines


def verdict(*inputs, **options):
    with shp_trace.load(*inputs, **options) as loaded:
        charged = "SELECT span_id, usd, list_usd, certainty, advice, price_advice FROM charges"
        return loaded.query("totals").to_pylist()[0], loaded.sql(f"{charged} ORDER BY ALL")


@pytest.fixture
def convert(run, tmp_path):
    def converted(*words):
        run("convert", *words, "-o", tmp_path / "converted.json")
        return tmp_path / "converted.json"

    return converted


def test_a_bad_line_copied_calls_and_a_doubted_price_need_neither_log_nor_prices(convert, tmp_path):
    (prices := tmp_path / "p.toml").write_text("discount = 0.2\n[m]\ninput = 1\noutput = 10\n")
    stream = one_call(Stream(), None, model="m", cachedTokens=500, responseId="msg_" + "1" * 24)
    copy = one_call(Stream(), None, model="m", cachedTokens=500, responseId="msg_" + "1" * 24)
    discounted = one_call(Stream(), listUSD=0.0025)
    for record in copy.records:
        del record["treeId"]  # No ledger paid for it.
    logs = [
        stream.write(tmp_path / "priced.jsonl"),
        copy.write(tmp_path / "copy.jsonl"),
        write_lines(tmp_path / "damaged.jsonl", [*discounted.lines(), "no record"]),
    ]
    expected = verdict(*logs, prices=prices)
    assert (expected[0]["calls"], expected[0]["unknown_cost_agents"]) == (2, 0)
    assert set(expected[1]["certainty"].to_pylist()) == {"at_least", "estimate"}
    assert verdict(convert(*logs, "--prices", prices)) == expected


def test_a_loss_that_no_amount_bears_keeps_the_total_a_lower_bound(convert, tmp_path):
    idle = Stream()
    idle.tree().end()
    logs = [
        one_call(Stream()).write(tmp_path / "clean.jsonl"),
        write_lines(tmp_path / "damaged.jsonl", [*idle.lines(), "no record"]),
    ]
    totals, _ = verdict(convert(*logs))
    assert totals["certainty"] == "at_least"
    assert totals == verdict(*logs)[0]


def test_what_spans_cannot_hold_makes_their_total_a_lower_bound(convert, tmp_path):
    stream = one_call(Stream())
    stream.add("usage", {}, {"model": "m", "costUSD": 1})
    path = stream.write(tmp_path / "e.jsonl")
    assert [verdict(each)[0]["certainty"] for each in (path, convert(path))] == [
        "exact",
        "at_least",
    ]


def test_other_programs_logs(convert, samples):
    logs = [samples / "reports", samples / "frameworks", samples / "coding-agents"]
    expected = verdict(*logs)
    totals, charges = verdict(convert(*logs))
    assert len(set(charges["advice"].to_pylist())) > 3
    for name in ("certainty", "unpriced_calls", "unknown_cost_agents", "shared_calls"):
        assert totals[name] == expected[0][name]
    assert charges.to_pylist() == expected[1].to_pylist()
