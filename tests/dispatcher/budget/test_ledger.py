import asyncio
import threading
from decimal import Decimal

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from dispatcher import Capability, RedactionPolicy, dispatch
from shp_trace import InputError
from tests.support.agents import call_model, records, usage

CALL = Decimal("0.002")
METERED = {"invoker": call_model, "metered": True}


def forever(request):
    request.partial_answer = "so far"
    while True:
        call_model(request)


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        ({"max_depth": 0}, "depth"),
        ({"max_fan_out": 0}, "fan_out"),
        ({"max_duration_sec": 0}, "deadline"),
        ({"max_total_usd": 0}, "budget_usd"),
        ({"max_child_usd": 0}, "budget_usd"),
        ({"max_total_iterations": 0}, "budget_iterations"),
        ({"max_child_iterations": 0}, "budget_iterations"),
    ],
)
def test_each_limit_refuses_with_its_code_and_says_how_to_raise_it(
    new_tree, agent, events, limits, code
):
    with new_tree(**limits) as tree:
        result = tree.dispatch(agent, "Go.", invoker=pytest.fail)
    assert (result.refused, result.code) == (True, code)
    assert next(iter(limits)) in result.reason
    assert records(events, "subagent.final")[0]["data"]["code"] == code


def test_a_parent_lends_its_slot_to_one_child_and_no_more(new_tree, agent):
    codes = []

    def parent(request):
        def child(_):
            codes.append(request.dispatch(agent, "Sibling.", **METERED).code)

        codes.append(request.dispatch(agent, "Child.", invoker=child, metered=True).code)

    with new_tree(max_concurrency=1) as tree:
        tree.dispatch(agent, "Go.", invoker=parent, metered=True)
    assert codes == ["concurrency", None]


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        ({"max_total_usd": "0.02"}, "budget_usd"),
        ({"max_child_usd": "0.02"}, "budget_usd"),
        ({"max_total_iterations": 5}, "budget_iterations"),
        ({"max_child_iterations": 5}, "budget_iterations"),
    ],
)
def test_a_child_that_runs_out_keeps_its_partial_answer(new_tree, agent, limits, code):
    with new_tree(**limits) as tree:
        result = tree.dispatch(agent, "Go.", invoker=forever, metered=True)
    assert (result.outcome, result.code, result.answer) == ("exhausted", code, "so far")
    assert result.cost_usd == tree.total_usd == 5 * CALL


def test_a_failed_or_cancelled_childs_spend_is_charged_and_recorded(new_tree, agent, events):
    token = threading.Event()

    def fails(request):
        call_model(request)
        raise RuntimeError("private words")

    def is_cancelled(request):
        with request.model_call({"model": "test-model"}) as call:
            token.set()
            call.settle(usage())
        call_model(request)

    with new_tree() as tree:
        tree.dispatch(agent, "Go.", invoker=fails, metered=True)
        for _ in range(2):
            tree.dispatch(agent, "Go.", invoker=is_cancelled, metered=True, cancellation=token)
    finals = [
        (r["data"]["code"], r["data"].get("costUSD", 0)) for r in records(events, "subagent.final")
    ]
    assert finals == [("invoker_error", CALL), ("cancelled", CALL), ("cancelled_before_start", 0)]
    assert tree.total_usd == 2 * CALL
    assert "private words" not in events.read_text()


def test_an_unmetered_invoker_is_charged_its_report_or_else_its_allowance(new_tree, agent):
    with new_tree(max_child_usd="0.1") as tree:
        tree.dispatch(agent, "Go.", invoker=lambda request: request.report("0.3"))
        tree.dispatch(agent, "Go.", invoker=lambda request: 1 / 0)
    assert (tree.total_usd, tree.unknown_usd) == (Decimal("0.3"), Decimal("0.1"))


def test_a_refusal_names_the_money_that_an_unmetered_child_has_set_aside(new_tree, agent):
    with new_tree(max_total_usd="0.1", max_concurrency=2) as tree:
        sibling = lambda _: tree.dispatch(agent, "Go.", invoker=pytest.fail).reason  # noqa: E731
        reason = tree.dispatch(agent, "Go.", invoker=sibling).answer
    assert "$0.00 of $0.10 is left" in reason
    assert "still running have $0.10 set aside" in reason


def test_an_unpriced_model_is_refused_and_a_price_of_zero_is_a_price(new_tree, agent):
    with new_tree() as tree:
        options = {"invoker": lambda _: "", "metered": True}
        assert tree.dispatch(agent, "Go.", model="mystery", **options).code == "unpriced_model"
        assert tree.dispatch(agent, "Go.", model="free-model", **options).completed


def test_a_cancelled_task_ends_its_hold_and_writes_its_records(new_tree, agent, events):
    async def main():
        in_flight = asyncio.Event()

        async def hangs(request):
            async with request.model_call({"model": "test-model"}):
                in_flight.set()
                await asyncio.Event().wait()

        async with new_tree() as tree:
            task = asyncio.create_task(tree.adispatch(agent, "Go.", invoker=hangs, metered=True))
            await in_flight.wait()
            held = tree.held_usd
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert (tree.held_usd, tree.unknown_usd) == (0, held)
            assert records(events)[-1]["data"]["outcome"] == "cancelled"

    asyncio.run(main())


def test_an_async_child_that_waits_for_money_does_not_block_the_loop(new_tree, agent):
    async def main():
        async def calls(request):
            async with request.model_call({"model": "test-model"}) as call:
                await asyncio.sleep(0.01)
                call.settle(usage())

        # One hold is $0.042, so the second must wait for the first.
        async with new_tree(max_total_usd="0.05") as tree:
            both = (tree.adispatch(agent, "Go.", invoker=calls, metered=True) for _ in range(2))
            return await asyncio.wait_for(asyncio.gather(*both), 60)

    assert [result.outcome for result in asyncio.run(main())] == ["completed"] * 2


def test_a_fresh_ledger_inside_an_invoker_is_an_error(agent):
    result = dispatch(agent, "Go.", invoker=lambda _: dispatch(agent, "Go.", invoker=str))
    assert isinstance(result.error, InputError)


def test_a_stream_that_cannot_be_written_stops_the_work(new_tree, agent, events):
    def loses_its_stream(request):
        events.unlink()
        events.mkdir()
        forever(request)

    with new_tree() as tree:
        result = tree.dispatch(agent, "Go.", invoker=loses_its_stream, metered=True)
    assert (result.outcome, result.code, tree.total_usd) == ("failed", "stream_error", 0)


def test_a_traceparent_is_continued_and_sampling_never_thins_the_stream(new_tree, agent, events):
    above = f"00-{'AB' * 16}-{'cd' * 8}-00"
    with new_tree(traceparent=above, tracer_provider=TracerProvider(ALWAYS_OFF)) as tree:
        result = tree.dispatch(agent, "Go.", **METERED)
    assert result.trace_id == "ab" * 16
    assert records(events)[0]["parentSpanId"] == "cd" * 8
    assert len({record["spanId"] for record in records(events)}) == 3


def test_content_is_recorded_on_request_and_redacted(new_tree, agent, events, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "a-long-secret")
    capability = Capability(redaction=RedactionPolicy([r"Ticket(TKT-\d+)"], ["SOME_KEY"]))
    for include_content in (False, True):
        with new_tree(capability=capability, include_content=include_content) as tree:
            tree.dispatch(agent, "TKT-1 a-long-secret pwd=x", **METERED)
    assert [record["data"].get("prompt") for record in records(events, "subagent.start")] == [
        None,
        "[redacted:Ticket] [redacted:env-SOME_KEY] pwd=[redacted:connection-string-password]",
    ]


def test_a_request_that_goes_on_from_a_long_response_cannot_pass_the_cap(new_tree, agent):
    def invoker(request):
        for more in ({"input": "x" * 40_000}, {"previous_response_id": "r"}):
            with request.model_call({"model": "test-model"} | more) as call:
                call.settle({"id": "r"} | usage(40_000, 110))

    with new_tree(max_total_usd="0.085") as tree:
        result = tree.dispatch(agent, "Go.", invoker=invoker, metered=True)
    assert (result.code, tree.total_usd) == ("budget_usd", Decimal("0.0411"))
