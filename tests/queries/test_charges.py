import random
from decimal import Decimal

import pytest

import shp_trace
from shp_trace.core.prices import Prices, Tokens
from tests.support.streams import Stream, one_call


def test_a_stated_cost_comes_before_a_price_and_no_price_is_not_zero(ask, stream, saved):
    one_call(stream, 0.5, "stated")
    one_call(stream, None, "priced")
    one_call(stream, None, "unpriced", model="mystery")
    rows = {row["agent"]: (row["usd"], row["unpriced_calls"]) for row in ask("spend", *saved())}
    assert rows == {
        "stated": (Decimal("0.5"), 0),
        "priced": (Decimal("0.002"), 0),
        "unpriced": (None, 1),
    }


def test_a_request_with_no_answer_is_unknown_up_to_its_hold(ask, run, stream, saved):
    stream.tree().child().call().call(answered=False)
    summary = ask("summary", *saved())
    assert (summary["total_usd"], summary["unfinished"]) == (Decimal("0.002"), 1)
    assert (summary["unknown_calls"], summary["unknown_max_usd"]) == (1, Decimal("0.05"))
    assert "1 call of unknown cost, at most $0.05" in run("summary", *saved()).stdout


def test_a_failed_request_is_free_only_with_a_status_that_says_so(ask, stream, saved):
    free = [400, 401, 429, 500, 503, 529]
    for status in [*free, None, 200, 408, 499, 502, 504, 520, 524]:
        stream.turn().call(answered=False, model=str(status))
        ids = {name: value for name, value in stream.records[-1].items() if name.endswith("Id")}
        stream.add("error", ids, {"statusCode": status})
    unknown = [row["model"] for row in ask("spend", *saved(), "--by", "model")]
    assert sorted(unknown) == ["200", "408", "499", "502", "504", "520", "524", "None"]


def test_a_turns_stated_cost_counts_once_for_all_its_calls(ask, stream, saved):
    turn = stream.turn().call(0.25).call(None)
    stream.add("final", turn.ids, {"costUSD": 1})
    summary = ask("summary", *saved())
    assert (summary["total_usd"], summary["calls"], summary["certainty"]) == (1, 2, "exact")


def test_what_a_child_states_beyond_its_calls_is_unknown(ask, stream, saved):
    stream.tree().child().call(0.25).end(costUSD=1)
    summary = ask("summary", *saved())
    assert (summary["total_usd"], summary["unknown_max_usd"]) == (Decimal("0.25"), Decimal("0.75"))


def test_spend_that_the_ledger_states_and_the_input_lacks_is_unknown(ask, stream, saved):
    tree = stream.tree()
    tree.child("kept").call().end()
    whole = len(stream.records)
    tree.child("lost").call(0.03).end()
    del stream.records[whole:]
    tree.end()
    summary = ask("summary", *saved())
    assert (summary["total_usd"], summary["unknown_max_usd"]) == (Decimal("0.002"), Decimal("0.03"))


def test_a_replayed_child_s_cost_and_an_unfinished_one_s_calls_are_no_gap(ask, stream, saved):
    tree = stream.tree()
    tree.child(started=False).end(outcome="replayed", costUSD=0.25)
    tree.child().call(0.5)
    tree.end(totalUSD=1)
    assert ask("summary", *saved())["unknown_max_usd"] == Decimal("0.25")


def test_a_run_id_that_is_used_twice_names_the_first_run(ask, stream, saved):
    tree = stream.tree()
    first, second = tree.child("first"), tree.child("second")
    second.start["runId"] = first.ids["runId"]
    first.call().usage["parentSpanId"] = "f" * 16
    rows = ask("spend", *saved())
    assert [(row["agent"], row["calls"]) for row in rows if row["calls"]] == [("first", 1)]


def test_a_child_of_unrecorded_code_needs_no_note_beside_its_total(ask, run, stream, saved):
    stream.tree().child().call()
    del stream.records[:1]
    assert [row["parent_missing"] for row in ask("tree", *saved())] == [True]
    assert "parent" not in run("spend", *saved(), "--format", "json").stderr


def test_calls_whose_agent_is_missing_still_count_in_the_tree(ask, stream, saved):
    stream.tree().child().call().call()
    del stream.records[:2]
    (row,) = ask("tree", *saved())
    assert (row["agent"], row["own_usd"], row["parent_missing"]) == (None, Decimal("0.004"), True)


def test_servers_that_reuse_a_response_id_do_not_hide_a_ledgers_calls(ask, stream, saved):
    for _ in range(3):
        one_call(stream, responseId="always-the-same")
    assert ask("summary", *saved())["total_usd"] == Decimal("0.006")


def test_sql_prices_each_call_exactly_as_the_ledger_does(tmp_path, stream):
    prices = tmp_path / "prices.toml"
    prices.write_text(
        "[[odd]]\ninput = 0.123456789\noutput = 7.000000001\ncache_read = 0.01\n"
        "[[odd]]\nfrom = 2026-03-10T12:01:00Z\ninput = 3\noutput = 1\ncache_write_1h = 6.5\n"
    )
    rng, child, expected = random.Random(1), stream.tree().child(), []
    for _ in range(80):
        model = rng.choice(["odd", "claude-sonnet-4-5", "gemini-2.5-pro"])
        reads, writes = rng.randrange(150_000), rng.randrange(90_000)
        used = Tokens(
            reads + writes + rng.randrange(90_000), rng.randrange(999), reads, writes, writes // 3
        )
        names = "promptTokens completionTokens cachedTokens cacheWriteTokens cacheWrite1hTokens"
        child.call(None, model=model, **dict(zip(names.split(), vars(used).values(), strict=True)))
        rate = Prices(prices).rate(model, at_ns=stream.now - 10**9, input_tokens=used.input)
        expected.append(Decimal(rate.cost_nano(used)).scaleb(-9))
    with shp_trace.load(stream.write(tmp_path / "e.jsonl"), prices=prices) as analysis:
        assert analysis.sql("SELECT usd FROM charges ORDER BY line")["usd"].to_pylist() == expected


def test_a_parent_cycle_is_named_and_loses_no_money(ask, run, stream, saved):
    tree = stream.tree()
    first = tree.child("first").call()
    second = first.child("second").call().end()
    first.end()
    for record in (first.start, first.final):
        record |= {"parentRunId": second.ids["runId"], "parentSpanId": second.ids["spanId"]}
    assert sum(row["own_usd"] for row in ask("tree", *saved())) == Decimal("0.004")
    assert (
        "events.jsonl:2: this agent's chain of parents is a cycle"
        in run("summary", *saved()).stderr
    )


@pytest.mark.parametrize(("depth", "status"), [(6, 0), (7, 2)])
def test_a_tree_past_the_depth_limit_is_refused(run, stream, saved, monkeypatch, depth, status):
    monkeypatch.setattr("shp_trace.engine.model.MAX_DEPTH", 6)
    agent = stream.tree()
    for _ in range(depth):
        agent = agent.child()
    result = run("summary", *saved(), status=status)
    assert ("events.jsonl:8: this agent is over 6 levels deep" in result.stderr) == bool(status)


def test_attenuation_lists_what_each_child_lost_and_gained(ask, stream, saved):
    stream.tree().child(grants=["model:test-model"], guards=["policy:Read(/srv/**)", "redact:x"])
    (row,) = ask("attenuation", *saved())
    assert row["grants_lost"] == ["delegate", "reach:files", "tool:read_file"]
    assert row["guards_gained"] == ["redact:x"]


def test_touched_lists_what_ran_under_which_rule_and_for_whom(ask, stream, saved):
    child = (
        stream.tree(principal="ci").child().tool(rule="Read(/srv/**)").tool(rule="Read(/srv/**)")
    )
    child.tool(resource="/etc/x", policy="denied", code="policy_no_match", executed=False)
    (row,) = ask("query", "touched", *saved())
    shown = [row[name] for name in ("principal", "access", "resource", "rule", "calls")]
    assert shown == ["ci", "read", "/srv/a", "Read(/srv/**)", 2]


def test_the_python_api_gives_arrow_tables_and_caveats(tmp_path):
    path = one_call(one_call(Stream(), 0.25), None, model="mystery").write(tmp_path / "e.jsonl")
    with shp_trace.load(path) as analysis:
        assert analysis.summary()["total_usd"].to_pylist() == [Decimal("0.25")]
        assert analysis.spend(["agent", "model"]).num_rows == 2
        found = analysis.sql("SELECT count(*) AS n FROM charges WHERE model = $m", m="mystery")
        assert found.to_pylist() == [{"n": 1}]
        assert "1 unpriced call" in analysis.caveats()[0]
        assert analysis.audit()[0]["check"].to_pylist().count("unpriced_spend") == 1
        with pytest.raises(shp_trace.InputError, match="no query 'nope'"):
            analysis.query("nope")
