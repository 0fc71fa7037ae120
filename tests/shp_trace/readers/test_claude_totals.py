"""Transcripts whose totals other tools have got wrong."""

import copy
import json
from decimal import Decimal

import pytest

import shp_trace
from tests.support.transcripts import PRICES, Thread, spawn, use

CALL = Decimal("0.002")
LISTED = "claude-sonnet-4-6"  # $0.0045 for the usual call.
OTHER = "22222222-2222-3333-4444-555555555555"


@pytest.fixture
def load(tmp_path):
    opened = []

    def of(*threads):
        (tmp_path / "prices.toml").write_text(PRICES)
        for thread in threads:
            thread.write(tmp_path / "logs")
        opened.append(shp_trace.load(tmp_path / "logs", prices=tmp_path / "prices.toml"))
        return opened[-1]

    yield of
    for each in opened:
        each.close()


def total(analysis, *more):
    (row,) = analysis.summary().to_pylist()
    return tuple(row[name] for name in ("total_usd", "certainty", *more))


def states(thread, usd, calls, model, **more):
    usage = {"inputTokens": 1000 * calls, "outputTokens": 100 * calls, "costUSD": usd}
    said = {"totalCostUSD": usd, "modelUsage": {model: usage}} | more
    return thread.add("cost-state", timestamp=None, **said)


def says(thread, id, text, **more):
    block = {"type": "tool_result", "tool_use_id": id, "is_error": True, "content": text}
    return thread.add("user", {"role": "user", "content": [block]}, **more)


@pytest.mark.parametrize("id", ["relay", "msg_01XFDUDYJgAACzvnptvVoYEL"])
def test_a_relay_s_one_id_is_many_calls_and_a_fork_still_copies_them(load, id):
    one, other = Thread(), Thread(session=OTHER)
    for thread in one, other:
        for sent in 1000, 2000:
            thread.says(id, input_tokens=sent, stop=None, output=1).says(id, input_tokens=sent)
            thread.add("user", {"content": "More."})
    fork = Thread(session="f" * 32)
    fork.lines = [line | {"sessionId": fork.session} for line in copy.deepcopy(one.lines)]
    assert total(load(one, other, fork), "calls") == (Decimal("0.01"), "exact", 4)


def test_an_input_that_grows_within_one_request_is_one_call(load):
    main = Thread().says("m1", input_tokens=0, output=0, stop=None)
    main.says("m1", use("t1"), input_tokens=500, output=1, stop=None).gets("t1").says("m1")
    for line in main.lines:
        line["requestId"] = "req_1"
    assert total(load(main), "calls") == (CALL, "exact", 1)


@pytest.mark.parametrize(
    ("stop", "output", "request_id", "calls", "tokens"),
    [
        (None, 200, "req_1", 1, 200),
        (None, 50, "req_1", 1, 100),
        (None, 200, "req_2", 2, 300),
        ("tool_use", 200, "req_1", 2, 300),
    ],
)
def test_a_line_after_a_result_with_another_input_is_more_of_an_open_request_only(
    load, stop, output, request_id, calls, tokens
):
    main = Thread().says("m1", use("t1"), stop=stop).gets("t1")
    main.says("m1", input_tokens=2000, output=output)
    main.lines[1]["requestId"], main.lines[3]["requestId"] = "req_1", request_id
    assert total(load(main), "calls", "output_tokens")[2:] == (calls, tokens)


def test_a_relay_s_tool_ids_are_not_repeats(load):
    threads = [Thread(session=session) for session in (OTHER, "f" * 32)]
    for n, thread in enumerate(threads):
        thread.says(f"a{n}", use("call_0")).gets("call_0").says(f"b{n}", use("call_0"))
        thread.gets("call_0", True)
    failed = load(*threads).sql("SELECT failed FROM tool_calls ORDER BY 1").column(0).to_pylist()
    assert failed == [False, False, True, True]


def test_zeros_and_counts_that_we_cannot_price_are_not_exact(load):
    analysis = load(Thread().says("m1", hologram_tokens=5).says("m2", input_tokens=0, output=0))
    assert total(analysis, "unknown_calls") == (CALL, "at_least", 1)
    assert any("hologram_tokens" in sentence for sentence in analysis.caveats())


def test_an_attempt_before_a_fallback_is_billed(load):
    step = {"model": "big", "input_tokens": 1000, "output_tokens": 100}
    steps = [step | {"type": "message"}, step | {"type": "fallback_message"}]
    assert total(load(Thread().says("m1", iterations=steps))) == (2 * CALL, "exact")


def test_a_child_is_known_by_its_id_alone_and_a_line_takes_its_neighbour_s_time(load):
    main, child = Thread().says("m1", spawn("t1", "Plan")), Thread("a1").says("m2")
    main.gets("t1", toolUseResult={"agentId": "a1"})
    for line in child.lines:
        del line["isSidechain"]
    del child.lines[1]["timestamp"]
    analysis = load(main, child)
    assert analysis.tree().column("own_usd").to_pylist() == [CALL, CALL]
    assert analysis.spend("day").column("day").to_pylist() == ["2026-05-01"]


def test_denials_old_and_new_are_refusals_and_quoted_ones_are_not(load):
    main = Thread().says("m1", *(use(f"t{n}") for n in range(6)), spawn("s", "Plan"))
    says(main, "t0", "Hook PreToolUse:Bash denied this tool")
    says(main, "t1", "Permission to use Bash with command ls\nwc has been denied.")
    says(main, "t2", "No.", permissionDecision={"decision": "reject", "reasonType": "rule"})
    says(main, "t3", "No.", toolCallEnded="target_unavailable")
    says(main, "t4", "Exit code 1\nPermission to use Bash has been denied.")
    says(main, "t5", "User rejected tool use", permissionDecision={"decision": "accept"})
    says(main, "s", "Hook PreToolUse:Agent denied this tool")
    analysis = load(main)
    codes = ["hook", "hook", "permission_rule", "permission_rule", "tool_not_granted"]
    assert sorted(analysis.refusals().column("code").to_pylist()) == codes
    assert total(analysis, "dispatches") == (CALL, "exact", 0)


def test_a_spawn_that_reuses_the_short_id_of_a_tool_is_a_child_to_spend_too(ask, tmp_path):
    main = Thread().says("m1", use("call_0")).gets("call_0").says("m2", spawn("call_0", "Plan"))
    rows = ask("spend", main.gets("call_0").write(tmp_path))
    assert {row["agent"]: row["unknown_cost_agents"] for row in rows}["Plan"] == 1


def test_a_stated_cost_that_no_call_can_bear_is_a_doubt(load):
    assert total(load(states(Thread(), 0.5, 1, LISTED)), "unknown_cost_agents") == (0, "unknown", 1)


def test_a_child_costs_nothing_only_where_that_is_proven(load):
    main = Thread().says("m1", *(spawn(kind, kind, kind) for kind in ("never", "early", "lost")))
    says(main, "never", "Fork is not available inside a forked worker.")
    says(main, "early", "[Request interrupted by user for tool use]")
    says(main, "lost", "API Error: 529 Overloaded")
    rows = load(main, Thread("a1", prompt="early")).tree().to_pylist()
    assert {row["agent"]: (row["outcome"], row["own_certainty"]) for row in rows[1:]} == {
        "never": ("refused", "exact"),
        "early": ("cancelled", "exact"),
        "lost": ("failed", "unknown"),
    }
    assert rows[0]["subtree_certainty"] == "at_least"


def test_a_call_that_the_provider_refused_is_free_and_on_record(load):
    main = Thread().says("m1").says("m2", model="<synthetic>")
    main.lines[-1] |= {"apiErrorStatus": 402, "apiErrorType": "billing_error"}
    analysis = load(main)
    assert total(analysis, "calls") == (CALL, "exact", 1)
    said = analysis.sql("SELECT error_code FROM events WHERE status_code = 402")
    assert said.column(0).to_pylist() == ["billing_error"]
    assert analysis.refusals()["kind"].to_pylist() == ["call"]


@pytest.mark.parametrize("status", [408, 524])
def test_a_call_that_timed_out_may_have_cost(load, status):
    main = Thread().says("m1").says("m2", model="<synthetic>")
    main.lines[-1] |= {"apiErrorStatus": status}
    assert total(load(main), "calls") == (CALL, "at_least", 2)


def test_calls_with_no_price_share_the_stated_cost_exactly(load):
    main = Thread().says("m1", spawn("t1", "Plan"), model="new").says("m2", model="new")
    main.gets("t1", toolUseResult={"agentId": "a1"})
    child = Thread("a1").says("m3", model="new")
    analysis = load(states(states(main, 0.05, 1, "new"), 0.1, 3, "new[1m]"), child)
    assert total(analysis, "shared_calls") == (Decimal("0.1"), "exact", 3)
    rows = analysis.spend("agent").to_pylist()
    assert [(row["usd"], row["certainty"]) for row in rows] == [
        (Decimal("0.066666666"), "estimate"),
        (Decimal("0.033333334"), "estimate"),
    ]
    assert analysis.tree().column("subtree_certainty").to_pylist() == ["exact", "estimate"]


def test_they_share_only_what_the_priced_calls_leave(load):
    main = Thread().says("m1").says("m2", model="new").says("m3", model="new", input_tokens=2100)
    analysis = load(states(main, 0.032, 0, "", modelUsage={}))
    charged = analysis.sql("SELECT usd FROM charges ORDER BY time_ns").column(0).to_pylist()
    assert charged == [CALL, Decimal("0.01"), Decimal("0.02")]


def test_a_stated_cost_does_not_cover_later_calls_nor_count_if_it_is_a_guess(load):
    stale = states(Thread().says("m1", model="new"), 0.1, 1, "new").says("m2", model="new")
    guess = Thread(session=OTHER).says("m3", model="new")
    states(guess, 0.1, 1, "new", hasUnknownModelCost=True)
    assert total(load(stale, guess), "unpriced_calls") == (Decimal("0.1"), "at_least", 2)


@pytest.mark.parametrize(
    ("usd", "calls", "model", "certainty"),
    [
        (0.0045, 1, LISTED, "exact"),
        (0.009, 1, LISTED, "at_least"),
        (0.0045, 2, LISTED, "at_least"),
        (0.0045, 1, "claude-haiku-4-5", "at_least"),
    ],
)
def test_more_than_the_calls_come_to_is_a_warning_and_is_not_added(
    load, usd, calls, model, certainty
):
    analysis = load(states(Thread().says("m1", model=LISTED), usd, calls, model))
    assert total(analysis) == (Decimal("0.0045"), certainty)
    warned = "source_total" in analysis.audit()[0].column("check").to_pylist()
    assert warned == (certainty != "exact")


def test_the_user_s_own_rates_are_not_set_against_a_stated_cost(load):
    assert total(load(states(Thread().says("m1"), 0.5, 1, "big"))) == (CALL, "exact")


def test_a_file_that_only_looks_like_a_transcript_stops_nothing(load, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "x.json").write_text('{\n"sessionId": "1",\n"type": "GENERATION"\n}')
    assert total(load(Thread().says("m1"))) == (CALL, "exact")


def test_today_s_claude_code_costs_what_it_states(samples):
    with shp_trace.load(samples / "coding-agents" / "claude-code" / "projects") as analysis:
        assert total(analysis, "calls") == (Decimal("0.154764"), "exact", 15)
        assert analysis.refusals().num_rows == 5


def test_a_relay_s_one_id_is_many_calls_where_their_inputs_are_of_one_size(load):
    main = Thread().says("relay").add("user", {"content": "More."}).says("relay")
    twins = Thread("a1").says("other"), Thread("a2").says("other", output=300)
    assert total(load(main, *twins), "calls") == (5 * CALL, "exact", 4)


def test_a_short_id_on_another_day_is_another_call_and_at_the_same_time_a_copy(load):
    first, later = Thread().says("msg_local_001"), Thread(session=OTHER).says("msg_local_001")
    later.lines[-1]["timestamp"] = "2026-06-01T00:00:00+00:00"
    resumed = Thread(session="f" * 32)
    resumed.lines = [line | {"sessionId": resumed.session} for line in first.lines]
    assert total(load(first, later, resumed), "calls") == (2 * CALL, "exact", 2)


def test_a_side_question_s_replay_is_a_copy_though_it_gives_another_cache(load):
    main, side = Thread().says("m1"), Thread("q").says("m1", cache_read_input_tokens=50_000)
    main.lines[-1]["requestId"], side.lines[-1]["requestId"] = "req_1", "req_2"
    assert total(load(main, side.says("m2")), "calls") == (2 * CALL, "exact", 2)


def test_a_step_that_only_a_reply_s_last_line_names_is_billed(load):
    step = {"type": "compaction", "input_tokens": 1000, "output_tokens": 100}
    main = Thread().says("m1", stop=None).says("m1", iterations=[step])
    assert total(load(main)) == (2 * CALL, "exact")


def compacts(thread):
    return thread.add("system", subtype="compact_boundary")


@pytest.mark.parametrize(("logged", "certainty"), [(0, "at_least"), (1, "at_least"), (2, "exact")])
def test_each_compaction_needs_a_call_on_record(load, logged, certainty):
    main = compacts(compacts(Thread().says("m1")).says("m2"))
    main.lines.append(main.lines[-1])  # A copy is no third compaction.
    calls = [Thread(f"acompact-{n}").says(f"c{n}") for n in range(logged)]
    assert total(load(main, *calls)) == ((2 + logged) * CALL, certainty)


def test_a_child_bears_the_doubt_of_its_own_compaction(load):
    main = Thread().says("m1", spawn("t1", "Plan")).gets("t1", toolUseResult={"agentId": "a1"})
    analysis = load(main, compacts(Thread("a1").says("m2")))
    rows = analysis.sql("SELECT agent, doubt FROM charges WHERE doubt IS NOT NULL").to_pylist()
    assert rows == [{"agent": "Plan", "doubt": "no_usage"}]


def test_a_stated_cost_vouches_only_for_the_compactions_before_it(load):
    main = states(compacts(Thread().says("m1", model=LISTED)), 0.0045, 1, LISTED)
    assert total(load(main)) == (Decimal("0.0045"), "exact")
    assert total(load(compacts(main))) == (Decimal("0.0045"), "at_least")


def test_other_system_lines_cast_no_doubt(load):
    main = Thread().says("m1").add("system", subtype="microcompact_boundary")
    assert total(load(main)) == (CALL, "exact")


def test_the_compaction_in_a_real_transcript_has_no_call_on_record(samples):
    with shp_trace.load(samples / "claude-code/projects/2-12_context-compaction") as analysis:
        assert total(analysis, "calls") == (Decimal("0.0979278"), "at_least", 2)


@pytest.mark.parametrize(
    ("start", "certainty"),
    [
        (b'{"type":"summary","summary":"Earlier work","leafUuid":"u0"}\n' * 1999, "exact"),
        (bytes(100), "at_least"),
        (bytes(9000) + b"\n", "at_least"),
    ],
    ids=["summaries", "a few zeros", "a block of zeros"],
)
def test_an_unusual_start_does_not_hide_a_transcript(load, tmp_path, start, certainty):
    path = Thread(session=OTHER).says("m2").write(tmp_path / "logs")
    path.write_bytes(start + path.read_bytes())
    assert total(load(Thread().says("m1"))) == (2 * CALL, certainty)


def test_a_reply_that_a_shipper_made_into_text_is_not_lost_in_silence(load):
    main = Thread().says("m1").says("m2")
    main.lines[-1]["message"] = json.dumps(main.lines[-1]["message"])
    assert total(load(main)) == (CALL, "at_least")
