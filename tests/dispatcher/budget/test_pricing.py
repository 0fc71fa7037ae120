"""Holds and charges in a call's context. The rates are our own, so that no date changes them."""

import random
from decimal import Decimal

import pytest

import shp_trace
from dispatcher.budget.calls import Bound, Receipt
from dispatcher.budget.pricing import Pricing
from dispatcher.models.bounds import bound_of, provider_of
from shp_trace.core.prices import Prices
from shp_trace.core.usage import Usage
from tests.support.agents import records

RATES = """
m = {input = 1, output = 10, cache_read = 0.1, cache_write = 2, cache_write_1h = 4, web_search = 10}
m-priority = {input = 3, output = 30, cache_write = 3}
m-flex = {input = 0.5, output = 5}
m-fast = {input = 6, output = 60}
plain = {input = 1, output = 10}
cheap = {input = 1, output = 10, discount = 0.25}
claude-own = {input = 1, output = 10}
voice = {input = 1, output = 10, input_audio = 8, output_audio = 40}
"""
M = 10**6


def chat(**around):
    return {"usage": {"prompt_tokens": 1000, "completion_tokens": 100}, **around}


def message(**more):
    return {"type": "message", "usage": {"input_tokens": 1000, "output_tokens": 100, **more}}


@pytest.fixture
def play(new_tree, agent, events, prices):
    """Make each (body, reply) a call of one child. Give its result, and each hold and usage."""
    prices.write_text(RATES)

    def run(*calls, **limits):
        def invoker(request):
            for body, reply in calls:
                body = {"model": "m", "messages": ["x" * 1000], **body}
                with request.model_call(body, max_output_tokens=2000) as call:
                    call.settle(reply)
            return "done"

        with new_tree(**{"max_total_usd": 5, "max_child_usd": 5} | limits) as tree:
            result = tree.dispatch(agent, "Go.", invoker=invoker, metered=True)
        kinds = ("model.request", "usage")
        return result, *([each["data"] for each in records(events, kind)] for kind in kinds)

    return run


AUDIO = {
    "prompt_tokens_details": {"audio_tokens": 900},
    "completion_tokens_details": {"audio_tokens": 100},
}
COMPACTION = {"type": "compaction", "input_tokens": 5000, "output_tokens": 100}
DECLINED = {"type": "message", "model": "m", "input_tokens": 1000, "output_tokens": 50}
ANSWERED = {"type": "fallback_message", "model": "m-fast", **message()["usage"]}
WRITES = {"usage": chat()["usage"] | {"prompt_tokens_details": {"cache_write_tokens": 1000}}}


@pytest.mark.parametrize(
    ("body", "reply", "micro_usd", "certainty"),
    [
        ({}, chat(service_tier="default"), 2000, None),
        ({}, chat(service_tier="priority"), 6000, None),
        ({"service_tier": "priority"}, chat(service_tier="default"), 2000, None),
        ({"service_tier": "priority"}, chat(), 6000, "at_most"),
        ({"service_tier": "flex"}, chat(service_tier="flex"), 1000, None),
        ({"service_tier": "flex"}, chat(), 2000, "at_most"),
        ({"model": "plain"}, chat(service_tier="priority"), 2000, "at_least"),
        ({"service_tier": "standard_only"}, message(), 2000, None),
        ({"speed": "fast"}, message(speed="fast"), 12000, None),
        ({"speed": "fast"}, message(speed="standard"), 2000, None),
        ({"model": "claude-own"}, message(inference_geo="us"), 2200, None),
        ({"model": "voice"}, {"usage": chat()["usage"] | AUDIO}, 11300, None),
        ({}, message(server_tool_use={"web_search_requests": 3}), 32000, None),
        ({}, chat(output=[{"type": "code_interpreter_call"}]), 2000, "at_least"),
        ({}, message(iterations=[COMPACTION]), 8000, None),
        ({}, message(iterations=[DECLINED, ANSWERED]), 13500, None),
        ({}, message(iterations=[ANSWERED]), 12000, None),
        ({}, WRITES, 3000, None),
        ({"cache_control": {"ttl": "1h"}}, WRITES, 5000, "at_most"),
        ({"model": "m[1m]"}, chat(), 2000, None),
    ],
)
def test_a_reply_is_charged_in_its_context(play, body, reply, micro_usd, certainty):
    result, _, (usage,) = play((body, reply))
    assert (result.cost_usd * M, usage.get("priceCertainty")) == (micro_usd, certainty)
    assert bool(usage.get("priceAdvice")) == bool(certainty)


@pytest.mark.parametrize(
    ("body", "rate_in", "rate_out"),
    [
        ({}, 2, 10),
        ({"service_tier": "priority"}, 3, 30),
        ({"service_tier": "flex"}, 2, 10),
        ({"speed": "fast"}, 6, 60),
        ({"cache_control": {"ttl": "1h"}}, 4, 10),
        ({"model": "claude-own", "inference_geo": "us"}, "1.1", 11),
        ({"model": "voice"}, 1, 40),
        ({"model": "voice", "input": [{"type": "input_audio"}]}, 8, 40),
        ({"model": "cheap"}, "0.75", "7.5"),
    ],
)
def test_a_hold_is_at_the_dearest_rate_that_the_request_allows(play, body, rate_in, rate_out):
    _, (held,), _ = play((body, chat()))
    sent = len(bound_of({"model": "m", "messages": ["x" * 1000], **body}, "m", None).body) + 1024
    assert held["heldUSD"] * M == sent * Decimal(rate_in) + 2000 * Decimal(rate_out)


def test_a_tier_that_came_unasked_is_held_for_from_then_on(play):
    result, holds, _ = play(*[({}, chat(service_tier="priority"))] * 2)
    assert [hold["heldUSD"] > Decimal("0.06") for hold in holds] == [False, True]
    assert result.cost_usd == Decimal("0.012")


def test_a_tier_that_was_asked_for_says_nothing_of_the_account(play):
    _, holds, _ = play(({"service_tier": "priority"}, chat(service_tier="priority")), ({}, chat()))
    assert [hold["heldUSD"] > Decimal("0.06") for hold in holds] == [True, False]


def test_a_speed_with_no_rate_is_not_sent(play):
    result, holds, _ = play(({"model": "plain", "speed": "fast"}, chat()))
    assert (result.code, holds) == ("unpriced_model", [])
    assert "'plain-fast'" in result.reason


def test_an_unasked_speed_with_no_rate_is_unknown_spend_and_stops_the_next_call(play):
    result, (held,), (usage,) = play(*[({"model": "plain"}, message(speed="fast"))] * 2)
    assert (result.code, usage["unknownUSD"]) == ("unpriced_model", held["heldUSD"])
    assert "speed" in result.unbounded[0]


def test_a_tier_with_no_rate_is_named_as_beyond_the_cap(play):
    asked = {"model": "plain", "service_tier": "priority"}
    result, (held,), _ = play((asked, chat(service_tier="priority")))
    assert result.unbounded == (held["unbounded"],)
    assert "plain-priority" in held["unbounded"]


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, 1),
        ({"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}}, 0),
        ({"fallbacks": "default"}, 1),
    ],
)
def test_work_that_is_billed_beside_the_usage_is_beyond_the_cap(body, count):
    assert len(bound_of(body, "m", None).unbounded) == count


def test_the_record_keeps_the_list_price_and_the_doubt(play, events):
    play(({"model": "cheap"}, chat()), ({"model": "plain"}, chat(service_tier="priority")))
    with shp_trace.load(events) as loaded:
        got = loaded.sql("SELECT usd, list_usd, certainty FROM charges ORDER BY line")
    assert [tuple(row.values()) for row in got.to_pylist()] == [
        (Decimal("0.0015"), Decimal("0.002"), "exact"),
        (Decimal("0.002"), Decimal("0.002"), "at_least"),
    ]


@pytest.mark.parametrize(
    ("backend", "provider"),
    [
        ("http://localhost:11434/v1", "ollama"),
        ("http://localhost:8080/v1", None),
        ("https://api.together.ai/v1", "together"),
        ("https://us-east5-aiplatform.googleapis.com/v1", "vertex"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "google"),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com/openai/v1", "aws"),
    ],
)
def test_a_backend_names_the_host_whose_rates_apply(backend, provider):
    assert provider_of(backend) == provider


def test_no_reply_within_its_bound_costs_more_than_its_hold():
    rng, now = random.Random(12), 1_793_700_000 * 10**9
    prices = Prices.from_text("discount = 0.07\n" + RATES, None)
    models = "m voice claude-opus-4-8 claude-sonnet-4-5 gpt-5.4 gpt-realtime gemini-2.5-flash"
    for _ in range(300):
        model, sent = rng.choice(models.split()), rng.randrange(1, 400_000)
        asked = {
            "service_tier": rng.choice([None, "priority", "flex"]),
            "speed": rng.choice([None, "fast"]) if model in ("m", "claude-opus-4-8") else None,
            "region": rng.choice([None, "us"]),
        }
        bound = Bound(model=model, body=b"audio image", long_cache=True, **asked)
        part = rng.choice(["cache_read", "cache_write", "input_audio", "input_image"])
        output = rng.choice(["reasoning", "output_audio", "output_image"])
        usage = Usage(sent, 500, **{f"{part}_tokens": sent, f"{output}_tokens": 500})
        told = tuple(rng.sample(sorted(asked), 2))
        pricing = Pricing(prices)
        held = pricing.worst_case(bound, sent, now)(500)
        assert 0 < pricing.charge(bound, Receipt(usage=usage, told=told), now).nano <= held, bound
