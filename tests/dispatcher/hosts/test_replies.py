"""What the built-in turn books, and how it ends a child, for each thing that a backend may do."""

import json
from decimal import Decimal

import pytest

from dispatcher.base.cancellation import Cancellation
from dispatcher.hosts import asking
from dispatcher.models import transport
from tests.support.agents import records
from tests.support.model_server import (
    LoopbackServer,
    Response,
    completion,
    dripping,
    scripted,
    tool_call,
)

CALL = Decimal("0.0002")
NO_RETRY = {"x-should-retry": "false"}


def held(events):
    return sum(record["data"]["heldUSD"] for record in records(events, "model.request"))


def with_usage(reply, **more):
    return reply | {"usage": reply["usage"] | more}


@pytest.fixture
def pauses(monkeypatch):
    """The waits between attempts, which are noted and not sat out."""
    noted = []
    monkeypatch.setattr(Cancellation, "wait", lambda _, seconds: noted.append(seconds))
    return noted


@pytest.mark.parametrize("status", [408, 499, 500, 502, 503, 504, 520, 524, 599])
def test_a_status_that_does_not_prove_no_work_is_unknown_spend(turn, events, status):
    with scripted(Response({}, status, NO_RETRY)) as server:
        result = turn(server)
    assert (result.code, result.cost_usd, result.unknown_usd) == ("model_error", 0, held(events))
    assert records(events, "usage")[0]["data"]["statusCode"] == status


@pytest.mark.parametrize("status", [307, 400, 401, 404, 413, 429, 529])
def test_a_request_that_was_turned_away_is_free(turn, status):
    with scripted(Response({}, status, NO_RETRY | {"Location": "/elsewhere"})) as server:
        result = turn(server)
    assert (result.code, result.cost_usd, result.unknown_usd) == ("model_error", 0, 0)
    assert len(server.received) == 1


def test_a_proxy_that_keeps_giving_up_cannot_run_up_a_bill(turn):
    with LoopbackServer(lambda _: Response(b"A timeout occurred", 524)) as server:
        result = turn(server, max_total_usd="0.05")
    worst_bill = sum(Decimal(each.body["max_tokens"]) / 10**5 for each in server.received)
    assert result.outcome == "exhausted"
    assert 0 < worst_bill <= result.unknown_usd <= Decimal("0.05")


def test_an_error_that_states_its_usage_is_charged(turn):
    with scripted(Response(completion("Filtered."), 400)) as server:
        assert turn(server).cost_usd == CALL


@pytest.mark.parametrize("tokens", [(100, 0), (0, 0), (0, 10), (100, -1)])
def test_an_answer_that_counts_no_tokens_is_unknown_up_to_its_hold(turn, events, tokens):
    with scripted(completion("Many words.", tokens=tokens)) as server:
        result = turn(server)
    assert (result.outcome, result.cost_usd, result.unknown_usd) == ("completed", 0, held(events))


def test_an_empty_answer_may_count_no_output(turn):
    with scripted(completion("", tokens=(100, 0))) as server:
        result = turn(server)
    assert (result.cost_usd, result.unknown_usd) == (Decimal("0.0001"), 0)


@pytest.mark.parametrize("headers", [{}, {"Content-Length": 10**6}], ids=["open", "sized"])
def test_a_server_that_drips_meets_one_deadline(turn, events, monkeypatch, headers):
    monkeypatch.setattr(asking, "GRACE_SEC", 0.1)
    with LoopbackServer(lambda _: Response(dripping(), 200, headers)) as server:
        result = turn(server, {"max_duration_sec": 1})
    assert (result.outcome, result.code) == ("cancelled", "deadline")
    assert result.unknown_usd == held(events) > 0
    assert records(events, "usage")[0]["data"]["errorCode"] == "timeout"


def test_a_reply_without_end_is_cut_off(turn, events, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 100)
    with LoopbackServer(lambda _: completion("Long.")) as server:
        result = turn(server)
    assert (result.code, result.unknown_usd) == ("model_error", held(events))


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        ("stop", None),
        ("STOP", None),
        ("end_turn", None),
        ("length", "output_tokens"),
        ("content_filter", "content_filter"),
        ("error", "model_reply"),
        ("insufficient_system_resource", "model_reply"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "model_reply"),
        ("tool_calls", "model_reply"),
        (None, "model_reply"),
    ],
)
def test_only_a_known_good_finish_completes_a_child(turn, reason, code):
    reply = completion("Half an")
    reply["choices"][0]["finish_reason"] = reason
    with scripted(reply) as server:
        result = turn(server)
    assert (result.completed, result.code) == (code is None, code)
    assert (result.answer, result.cost_usd) == ("Half an", CALL)


def test_the_calls_of_a_reply_that_ended_in_error_are_not_run(turn):
    call = tool_call("list_directory", {})
    with scripted(completion(None, call, finish_reason="error")) as server:
        result = turn(server)
    assert (result.code, result.tool_calls) == ("model_reply", 0)


@pytest.mark.parametrize(("code", "free"), [(429, True), ("429", True), (502, False)])
def test_an_error_in_the_body_of_a_200_counts_as_its_own_status(turn, code, free):
    with scripted({"error": {"code": code, "message": "Not now."}}, completion("Done.")) as server:
        result = turn(server)
    assert (result.answer, result.iterations, result.cost_usd) == ("Done.", 1, CALL)
    assert (result.unknown_usd == 0) == free


@pytest.mark.parametrize(
    ("headers", "seconds"), [({"Retry-After": "4.5"}, 4.5), ({"retry-after-ms": "250"}, 0.25)]
)
def test_the_wait_that_a_server_asks_for_is_kept(turn, pauses, headers, seconds):
    with scripted(Response({}, 429, headers), completion("Done.")) as server:
        assert turn(server).completed
    assert pauses == [seconds]


def test_a_wait_that_would_pass_the_deadline_is_not_begun(turn, pauses):
    with scripted(Response({}, 429, {"Retry-After": 100})) as server:
        assert (turn(server, max_duration_sec=90).code, pauses) == ("model_error", [])


def test_fields_that_gemini_rejects_in_a_list_are_left_out(turn):
    said = 'Invalid JSON payload received. Unknown name "chat_template_kwargs": Cannot find field.'
    rejection = Response([{"error": {"code": 400, "message": said}}], 400)
    with scripted(rejection, completion("Done.")) as server:
        result = turn(server, {"thinking": False})
    assert (result.answer, result.unknown_usd, result.adjusted) == ("Done.", 0, ())
    assert ["chat_template_kwargs" in each.body for each in server.received] == [True, False]
    assert server.received[1].body["reasoning_effort"] == "none"


def test_a_cap_is_sent_under_the_name_that_the_server_asks_for(turn):
    rejection = Response({"error": {"message": "Use 'max_completion_tokens' instead."}}, 400)
    with scripted(rejection, completion("Done.")) as server:
        assert turn(server, max_output_tokens=77).completed
    last = server.received[-1].body
    assert (last["max_completion_tokens"], last.get("max_tokens")) == (77, None)


def test_a_stated_cost_counts_and_the_audit_shows_that_the_price_differs(turn, ask, events, prices):
    with scripted(with_usage(completion("Done."), cost=0.0295)) as server:
        assert turn(server).cost_usd == Decimal("0.0295")
    assert ask("summary", events)["total_usd"] == Decimal("0.0295")
    assert [row["check"] for row in ask("audit", events, "--prices", prices)] == ["price_drift"]


def test_a_host_that_bills_above_the_price_raises_the_next_hold(turn, events):
    first = with_usage(completion(None, tool_call("list_directory", {})), cost=float(3 * CALL))
    with scripted(first, completion("Done.")) as server:
        turn(server)
    holds = [record["data"]["heldUSD"] for record in records(events, "model.request")]
    assert holds[0] < Decimal("0.05") < 3 * Decimal("0.04096") < holds[1]


def test_reasoning_outside_the_cap_is_charged_in_full_and_named(run, words, events, prices):
    prices.write_text("[grok-4]\ninput = 1\noutput = 10\n")
    thought = {"total_tokens": 45_110, "completion_tokens_details": {"reasoning_tokens": 45_000}}
    with scripted(with_usage(completion("Done."), **thought)) as server:
        said = run(*words(server, "--model", "grok-4", "--max-total-usd", "0.10")).stderr
    assert "$0.45" in said
    assert "The cap could not bind the reasoning of grok-4" in said
    assert "reasoning" in records(events, "model.request")[0]["data"]["unbounded"]


def test_a_bill_above_its_hold_is_named(turn):
    with scripted(completion("Done.", tokens=(100, 9000))) as server:
        result = turn(server)
    assert result.cost_usd == Decimal("0.0901")
    assert result.unbounded == ("a bill for test-model above its hold",)


def test_the_ids_that_messages_have_are_not_sent(turn):
    with scripted(completion(None, tool_call("list_directory", {})), completion("Done.")) as server:
        turn(server)
    assert "step_1" not in json.dumps(server.received[-1].body)
