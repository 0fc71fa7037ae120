"""Holds and charges in round numbers: a token in costs 1,000 nano-dollars, and one out 10,000."""

import pytest

from dispatcher import Limits, Stop
from dispatcher.base.cancellation import Cancellation
from dispatcher.budget.calls import Bound, Charge, Receipt
from dispatcher.budget.ledger import Ledger, WouldWait
from dispatcher.budget.meter import Meter
from dispatcher.budget.pricing import Pricing
from dispatcher.models.bounds import bound_of
from dispatcher.models.responses import ResponsesWire
from shp_trace.core.prices import Prices
from shp_trace.core.usage import Usage

RATES = "input = 1\noutput = 10\n"
PRICES = f"[m]\n{RATES}context_window = 50000\n[other]\n{RATES}[free]\ninput = 0\noutput = 0\n"
CAP, TEMPLATE, WINDOW = 100, 1024, 50_000
BODY = b"<" + b"x" * 998 + b">"


class Calls:
    def __init__(self):
        self.ledger = Ledger(Limits(), Cancellation())
        self.meter = Meter(self.ledger, self.ledger.total, Pricing(Prices.from_text(PRICES, "p")))

    def make(self, receipt=None, **bound):
        """Make a call, and give how many input tokens were held for it."""
        bound = Bound(**{"model": "m", "body": BODY} | bound)
        self.hold = self.meter.hold(bound, CAP, self.ledger.clock.now)
        self.charge = self.meter.charge(bound, self.hold, receipt or Receipt(free=True))
        self.meter.settle(self.hold, self.charge)
        return self.hold.nano // 1000 - 10 * CAP * bound.replies


@pytest.fixture
def calls():
    return Calls()


def billed(sent, got=10, **more):
    return Receipt(usage=Usage(sent, got), **more)


@pytest.mark.parametrize(
    ("bound", "tokens"),
    [
        ({}, 1000 + TEMPLATE),
        ({"replies": 3}, 1000 + TEMPLATE),
        ({"image_tokens": 7}, 1007 + TEMPLATE),
        ({"counted_tokens": 5, "hidden": ("file_id",)}, 5 + TEMPLATE),
        ({"hidden": ("file_id",)}, WINDOW),
        ({"follows": "a response of another tree"}, WINDOW),
    ],
)
def test_a_first_call_is_held_for_all_that_it_may_bring_in(calls, bound, tokens):
    assert calls.make(**bound) == tokens


@pytest.mark.parametrize(
    ("bound", "tokens"),
    [
        ({}, 300),
        ({"body": BODY + b"more"}, 304),
        ({"body": b"more" + BODY}, 304),
        ({"body": BODY[:500] + b"more" + BODY[500:]}, 304),
        ({"body": BODY[:500] + b"xxxx" + BODY[500:]}, 304),
        ({"body": b"[" + BODY[1:]}, 301),
        ({"body": BODY[:-1] + b"]"}, 301),
        ({"body": b"<xx]>"}, 301),
        ({"body": b"y" * 1000}, 1300),
        ({"image_tokens": 7}, 307),
        ({"image_tokens": 7, "sealed_tokens": 20}, 327),
        ({"model": "other"}, 1000 + TEMPLATE),
        ({"tool_count": 1}, 1000 + TEMPLATE),
        ({"loaded_tools": 1}, 1000 + TEMPLATE),
    ],
)
def test_a_later_call_is_held_for_what_was_billed_and_the_bytes_added(calls, bound, tokens):
    calls.make(billed(300))
    assert calls.make(**bound) == tokens


def test_a_short_call_after_a_long_one_is_held_by_its_own_bytes(calls):
    calls.make(billed(2000))
    assert calls.make(body=b"y") == 1 + TEMPLATE


@pytest.mark.parametrize("first", [{"hidden": ("url",)}, {"follows": "r"}])
def test_a_bill_for_hidden_input_is_no_measure_of_a_body(calls, first):
    calls.make(billed(300), **first)
    assert calls.make() == 1000 + TEMPLATE


@pytest.mark.parametrize(("got", "carried"), [(110, 40_110), (None, 40_000 + 2 * CAP)])
def test_an_earlier_response_is_held_as_its_input_and_output(calls, got, carried):
    calls.make(billed(40_000, got, response_id="r"), hidden=("file_id",), replies=2)
    assert calls.make(follows="r") == carried + 1000 + TEMPLATE
    assert calls.make(follows="r", hidden=("url",)) == WINDOW


def test_reasoning_that_the_provider_keeps_is_held_when_its_id_comes_back(calls):
    wire, thought = ResponsesWire("http://127.0.0.1/v1"), {"type": "reasoning", "id": "rs_1"}
    usage = {"input_tokens": 300, "output_tokens": 9000}
    events = [{"type": "response.output_item.done", "item": thought}]
    calls.make(wire.usage([*events, {"type": "response.completed", "response": {"usage": usage}}]))

    def held(item, **more):
        return calls.make(recalls=wire.bound({"model": "m", "input": [item]} | more).recalls)

    assert held(thought) == held({"id": "rs_1"}) == 9300
    assert held(thought | {"id": "of another run"}) == held({"id": "msg_1"}) == WINDOW
    assert held(thought | {"encrypted_content": "x"}) == held(thought, store=False) == 300


def test_a_replys_pieces_of_reasoning_are_held_once_together(calls):
    calls.make(billed(300, 9000, reasoning_ids=("a", "b")))
    assert calls.make(recalls=("a", "b")) == 9300


def test_a_hold_that_another_keeps_out_waits_unless_it_is_told_not_to():
    ledger = Ledger(Limits(max_total_usd=0.06, max_child_usd=0.06), Cancellation())
    meter = Meter(ledger, ledger.total, Pricing(Prices.from_text(PRICES, "p")))
    whole = Bound(model="m", body=BODY, hidden=("file_id",))
    meter.hold(whole, CAP, ledger.clock.now)
    for options, ending in ({"wait": False}, WouldWait), ({}, StopIteration):
        few_looks = iter([ledger.clock.now()] * 3).__next__
        with pytest.raises(ending):
            meter.hold(whole, CAP, few_looks, **options)


def test_a_deferred_tool_that_is_loaded_is_counted():
    result = {"type": "tool_result", "content": [{"type": "tool_reference", "tool_name": "a"}]}
    assert bound_of({"messages": [{"content": [result]}]}, "m", None).loaded_tools == 1


def test_a_response_without_counts_is_no_measure(calls):
    calls.make(Receipt(response_id="r"))
    assert calls.make(follows="r") == WINDOW


@pytest.mark.parametrize(
    ("bound", "what"),
    [({"hidden": ("file_id", "url")}, "file_id, url"), ({"follows": "r"}, "an earlier response")],
)
def test_hidden_input_with_no_known_window_is_refused(calls, bound, what):
    with pytest.raises(Stop, match="context_window") as stop:
        calls.make(model="other", **bound)
    assert (stop.value.code, stop.value.asked) == ("unbounded_input", what)
    assert stop.value.limit == "input of a known size"
    assert (calls.ledger.total.held_nano, calls.ledger.total.iterations) == (0, 0)


@pytest.mark.parametrize(
    ("receipt", "nano", "known"),
    [
        (Receipt(free=True), 0, True),
        (billed(300), 400_000, True),
        (billed(300, stated_nano=7), 7, True),
        (Receipt(stated_nano=7), 7, True),
        (Receipt(), 3_024_000, False),
        (billed(300, None), 3_024_000, False),
        (billed(9000, None), 10_000_000, False),
    ],
)
def test_a_call_is_booked_at_what_is_proven_or_else_at_its_most(calls, receipt, nano, known):
    calls.make(receipt)
    total = calls.ledger.total
    assert (total.settled_nano, total.unknown_nano) == ((nano, 0) if known else (0, nano))
    assert total.held_nano == 0


@pytest.mark.parametrize(
    ("got", "unbounded", "named"),
    [
        (CAP, (), set()),
        (CAP + 1, (), {"a bill for m above its hold"}),
        (CAP + 1, ("a search",), {"a search"}),
    ],
)
def test_a_bill_above_its_hold_is_named_once(calls, got, unbounded, named):
    calls.make(billed(1000 + TEMPLATE, got), unbounded=unbounded)
    assert calls.meter.unbounded == named


def test_an_unknown_bill_for_a_free_model_is_at_most_nothing(calls):
    calls.make(Receipt(), model="free")
    assert calls.charge == Charge(0, known=False)


def test_a_speed_with_no_rate_is_booked_at_the_hold_and_named(calls):
    calls.make(Receipt(usage=Usage(9000, 10, speed="fast")))
    assert calls.charge == Charge(calls.hold.nano, known=False)
    assert calls.meter.unbounded == {"a bill for m at a speed that has no rate"}


def test_a_call_takes_an_iteration_and_its_retry_takes_none(calls):
    calls.make()
    again = calls.meter.hold(Bound(model="m", body=BODY), CAP, calls.ledger.clock.now, retry=True)
    assert (calls.hold.iteration, again.iteration) == (1, 1)


def test_a_meter_that_forgot_holds_by_bytes_alone(calls):
    calls.make(billed(300))
    calls.meter.forget()
    assert calls.make() == 1000 + TEMPLATE
