import json
import random

import pytest

from shp_trace.core.usage import (
    BadUsage,
    Reading,
    Step,
    Usage,
    anthropic_usage,
    gemini_usage,
    openai_usage,
    plain_usage,
    reconciled,
)


def step(kind, sent, got, model=None):
    return {"type": kind, "input_tokens": sent, "output_tokens": got, "model": model}


def test_anthropic_counts_the_cache_within_the_input_and_keeps_the_context():
    reading = anthropic_usage(
        {
            "input_tokens": 10,
            "output_tokens": 50,
            "cache_read_input_tokens": 200,
            "cache_creation_input_tokens": 30,
            "cache_creation": {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20},
            "output_tokens_details": {"thinking_tokens": 7},
            "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 9},
            "service_tier": "standard",
            "speed": "fast",
            "inference_geo": "us",
            "iterations": [step("message", 10, 50)],
        },
        "anthropic",
    )
    assert reading.usage == Usage(
        240, 50, 200, 30, 20, "anthropic", 7, web_searches=2, speed="fast", region="us"
    )
    assert (reading.steps, reading.unknown) == ((), ())


def test_a_plain_usage_is_what_the_full_reading_gives():
    counts = [0, 7, 7, 30, 30, 30, None, -1, "7"]
    choices = {
        **dict.fromkeys(("input_tokens", "output_tokens"), counts),
        **dict.fromkeys(("cache_read_input_tokens", "cache_creation_input_tokens"), counts),
        "cache_creation": [None, *({f"ephemeral_{t}_input_tokens": 7} for t in ("5m", "1h", "1d"))],
        "output_tokens_details": [None, {"thinking_tokens": 3}, {"dreaming_tokens": 3}],
        "server_tool_use": [{"web_search_requests": 2}, {"web_fetch_requests": 1}, {"maps": 1}],
        "iterations": [[], [step("message", 7, 7)], [step("compaction", 7, 7)], [step("x", 1, 1)]],
        "speed": ["standard", "Fast"],
    }
    draw, plain = random.Random(1), 0
    for _ in range(15_000):
        raw = {name: draw.choice(among) for name, among in choices.items() if draw.random() < 0.7}
        raw |= draw.choice([{}, {}, {}, {"total_tokens": 999}, {"gpu_seconds": 1}])
        if usage := plain_usage(json.dumps(raw).encode(), "anthropic"):
            plain += 1
            assert anthropic_usage(raw, "anthropic", {"stop_reason": "refusal"}) == Reading(usage)
    assert 50 < plain < 1000


def test_advice_compaction_and_a_declined_attempt_are_billed_beside_the_call():
    steps = [
        step("compaction", 900, 90),
        step("message", 100, 8, "first"),
        step("message", 60, 4, "second"),
        step("advisor_message", 500, 50, "wise"),
        step("fallback_message", 40, 6, "second"),
    ]
    reading = anthropic_usage({"input_tokens": 100, "output_tokens": 10, "iterations": steps})
    assert reading.steps == (
        Step("compaction:0", None, Usage(900, 90, 0, 0, 0)),
        Step("attempt:1", "first", Usage(100, 8, 0, 0, 0)),
        Step("advisor:3", "wise", Usage(500, 50, 0, 0, 0)),
    )


def test_a_field_that_is_not_known_is_named_if_it_holds_something():
    raw = {"input_tokens": 1, "gpu_seconds": 3, "idle": 0, "server_tool_use": {"map_requests": 1}}
    raw["iterations"] = [step("dream", 1, 1)]
    assert anthropic_usage(raw).unknown == (
        "gpu_seconds",
        "server_tool_use.map_requests",
        "iterations.dream",
    )
    assert openai_usage({"prompt_tokens_details": {"smell_tokens": 2}}).unknown == (
        "prompt_tokens_details.smell_tokens",
    )
    assert gemini_usage({"promptTokenCount": 1, "new": 1}).unknown == ("new",)


@pytest.mark.parametrize("count", [-1, 1.5, "many", True, 10**11, [1]])
def test_what_is_no_count_is_refused_by_name(count):
    for read, name in [
        (anthropic_usage, "output_tokens"),
        (openai_usage, "completion_tokens"),
        (gemini_usage, "promptTokenCount"),
    ]:
        with pytest.raises(BadUsage, match=name):
            read({name: count})


def test_openai_has_audio_in_the_usage_and_the_tier_and_tools_in_the_reply():
    raw = {
        "input_tokens": 100,
        "output_tokens": 40,
        "total_tokens": 140,
        "input_tokens_details": {"cached_tokens": 20, "audio_tokens": 30},
        "output_tokens_details": {"reasoning_tokens": 5, "audio_tokens": 10},
    }
    output = [
        {"type": "web_search_call", "action": {"type": "search"}},
        {"type": "web_search_call", "action": {"type": "open_page"}},
        {"type": "file_search_call"},
        {"type": "code_interpreter_call"},
    ]
    reading = openai_usage(raw, "openai", {"service_tier": "priority", "output": output})
    assert reading.usage == Usage(
        *(100, 40, 20, None, None, "openai", 5),
        input_audio_tokens=30,
        output_audio_tokens=10,
        web_searches=1,
        file_searches=1,
        also_billed="code_interpreter_call",
        service_tier="priority",
    )


@pytest.mark.parametrize(
    ("raw", "usd"),
    [
        ({"cost": 0.0295}, 0.0295),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": 0.01, "is_byok": True}, None),
        ({"cost": {"total_cost": 0.5}}, 0.5),
        ({"cost_in_usd_ticks": 25_000_000}, 0.0025),
    ],
)
def test_a_stated_cost_is_given(raw, usd):
    assert openai_usage(raw).cost_usd == usd


@pytest.mark.parametrize(("model", "searches"), [("gemini-2.5-pro", 1), ("gemini-3-pro", 2)])
def test_gemini_counts_thoughts_and_tool_prompts_beside(model, searches):
    raw = {
        "promptTokenCount": 100,
        "toolUsePromptTokenCount": 10,
        "cachedContentTokenCount": 60,
        "candidatesTokenCount": 20,
        "thoughtsTokenCount": 30,
        "totalTokenCount": 160,
        "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 70}],
        "cacheTokensDetails": [{"modality": "AUDIO", "tokenCount": 50}],
        "trafficType": "ON_DEMAND_FLEX",
    }
    found = {"groundingMetadata": {"webSearchQueries": ["a", "b"]}}
    assert gemini_usage(raw, None, {"modelVersion": model, "candidates": [found]}).usage == Usage(
        *(110, 50, 60, None, None, None, 30, 70, 50), web_searches=searches, service_tier="flex"
    )


@pytest.mark.parametrize(
    ("usage", "total", "whole"),
    [
        (Usage(100, 10, 40), 110, (100, 10, None)),
        (Usage(100, 10), 150, (100, 50, 40)),
        (Usage(100, 10, 400), None, (500, 10, None)),
        (Usage(100, 10, 40), 150, (140, 10, None)),
        (Usage(100, 10, 400), 530, (500, 30, 20)),
        (Usage(100, 10, reasoning_tokens=30), None, (100, 40, 30)),
        (Usage(100, 50, 30, reasoning_tokens=30), 180, (100, 80, 30)),
        (Usage(100, None), 130, (100, 30, None)),
        (Usage(100, None, 400), None, (500, None, None)),
    ],
)
def test_arithmetic_that_allows_one_reading_is_followed(usage, total, whole):
    found = reconciled(usage, total)
    assert (found.input_tokens, found.output_tokens, found.reasoning_tokens) == whole


def test_each_fallback_but_the_last_is_an_attempt():
    steps = [step("message", 100, 8, "a"), step("fallback_message", 100, 7, "b")]
    steps.append(step("fallback_message", 100, 10, "c"))
    reading = anthropic_usage({"input_tokens": 100, "output_tokens": 10, "iterations": steps})
    assert (reading.model, [each.model for each in reading.steps]) == ("c", ["a", "b"])


def test_anthropic_s_second_figures_are_checks_on_its_first():
    raw = {"input_tokens": 100, "output_tokens": 10}
    assert anthropic_usage(raw | {"total_tokens": 150}).usage.output_tokens == 50
    lives = {"cache_creation_input_tokens": 4, "cache_creation": {"ephemeral_1h_input_tokens": 9}}
    assert anthropic_usage(raw | lives).usage.cache_write_1h_tokens == 9
    steps = [step("message", 100, 8), step("message", 100, 10)]
    assert anthropic_usage(raw | {"iterations": steps}).unknown == ("iterations.message",)


@pytest.mark.parametrize(
    ("environment", "billed"),
    [({"type": "container_reference"}, "shell_call"), ({"type": "local"}, None), (None, None)],
)
def test_a_shell_in_the_providers_container_is_billed_too(environment, billed):
    reply = {"output": [{"type": "shell_call", "environment": environment}]}
    assert openai_usage({"input_tokens": 1}, "openai", reply).usage.also_billed == billed
