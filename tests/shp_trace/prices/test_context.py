"""Hosts, tiers, speeds, regions, media and discounts. Most calls are a million tokens in."""

from decimal import Decimal

import genai_prices
import pytest

from shp_trace.core.errors import InputError
from shp_trace.core.prices import Context, Prices
from shp_trace.core.usage import Usage
from tests.shp_trace.prices.test_prices import ns, priced

NOW = ns("2026-11-03")
M = 10**6
SONNET, OPUS = "claude-sonnet-4-6", "claude-opus-4-8"  # $3 and $5 in the list.
OWN = f"[{SONNET}]\ninput=2\noutput=10\n[{OPUS}]\ninput=4\noutput=20\n[mine]\ninput=1\noutput=1\n"


def cost(model, text="", at=NOW, **usage):
    usage = Usage(**{"input_tokens": M, "output_tokens": 0, **usage})
    price = priced(text).price(model, usage, at_ns=at)
    return price and (price.nano / 10**9, price.rate.certainty)


@pytest.mark.parametrize(
    ("model", "provider", "expected"),
    [
        ("deepseek-r1", "ollama", None),
        ("ollama/deepseek-r1", None, None),
        ("ollama_chat/deepseek-r1", "litellm", None),
        ("deepseek-ai/DeepSeek-R1", None, None),
        ("deepseek-reasoner", "together_ai", None),
        ("deepseek-reasoner", "fireworks", None),
        ("gpt-4o", "my-own-host", None),
        ("gpt-4o", "langgraph", (2.5, None)),
        ("gpt-4o", "openai.chat", (2.5, None)),
        ("gpt-4o", "azure.ai.openai", (2.5, None)),
        ("litellm_proxy/openai/gpt-4o", None, (2.5, None)),
        (SONNET, "openai", (3, "estimate")),
        (f"anthropic/{SONNET}", "openai", (3, None)),
        (f"us.anthropic.{SONNET}", "anthropic", (3.3, None)),
        (f"bedrock/eu.anthropic.{SONNET}", None, (3.3, None)),
        (f"global.anthropic.{SONNET}", "aws.bedrock", (3, None)),
        (f"{SONNET}[1m]", "anthropic", (3, None)),
        (f"us.anthropic.{SONNET}[1m]", "anthropic", (3.3, None)),
        (f"{SONNET}@default", "vertex_ai", (3, None)),
        ("gemini-2.5-flash", "gcp.gemini", (0.3, None)),
        ("gemini-2.5-flash", "gcp.vertex.agent", (0.3, None)),
        ("gemini-2.5-flash", "gcp.vertex_ai", (0.3, "estimate")),
        ("projects/p/publishers/google/models/gemini-2.5-flash", None, (0.3, "estimate")),
    ],
)
def test_a_model_is_priced_at_its_own_host_alone(model, provider, expected):
    assert cost(model, provider=provider) == expected


def test_vertex_does_not_follow_the_gemini_api_to_another_model():
    small = {"at": ns("2026-12-15"), "input_tokens": 100_000}
    assert cost("gemini-2.5-pro", provider="google", **small) == (0.075, None)
    assert cost("gemini-2.5-pro", provider="vertex_ai", **small) == (0.125, "estimate")


def test_why_a_model_is_unpriced_names_the_host_or_the_speed():
    assert "no price at ollama" in Prices().why_unpriced("deepseek-r1", "ollama")
    assert f"'{SONNET}-fast'" in Prices().why_unpriced(SONNET, None, "fast")


@pytest.mark.parametrize(
    ("model", "usage", "expected"),
    [
        ("gpt-4o", {"service_tier": "priority"}, (4.25, None)),
        ("gpt-4o", {"service_tier": "priority", "at": ns("2026-01-01")}, (2.5, "at_least")),
        ("gpt-4o", {"service_tier": "priority", "provider": "azure"}, (2.5, "at_least")),
        ("gpt-4o", {"service_tier": "flex"}, (2.5, "at_most")),
        ("gpt-4o", {"service_tier": "scale"}, (2.5, "estimate")),
        ("gpt-4o", {"region": "eu"}, (2.5, "at_least")),
        (SONNET, {"service_tier": "batch"}, (1.5, None)),
        (SONNET, {"speed": "fast"}, None),
        (OPUS, {"speed": "fast"}, (10, None)),
        (f"{OPUS}-fast", {}, (10, None)),
        (OPUS, {"speed": "fast", "region": "us"}, (11, None)),
        (SONNET, {"region": "us", "web_searches": 100}, (4.3, None)),
        (f"us.anthropic.{SONNET}", {"region": "us"}, (3.3, None)),
        ("gpt-4o", {"web_searches": 100, "file_searches": 200}, (4, None)),
        ("gpt-4-turbo", {"web_searches": 1}, (10, "at_least")),
        ("gpt-4-turbo", {"cache_read_tokens": 9}, (10, "at_most")),
        ("gpt-4o", {"also_billed": "code_interpreter_call"}, (2.5, "at_least")),
        ("gpt-4o", {"input_image_tokens": M, "cache_read_tokens": M}, (1.25, None)),
        ("gpt-4o", {"cache_write_tokens": M}, (2.5, None)),
        ("gpt-realtime", {"input_audio_tokens": M // 2}, (18, None)),
        ("gpt-realtime", {}, (4, "at_least")),
        ("gemini-2.5-flash-image", {"output_tokens": M}, (2.8, "at_least")),
        ("gemini-2.5-flash-image", {"output_tokens": M, "output_image_tokens": M}, (30.3, None)),
        ("text-embedding-3-small", {}, (0.02, None)),
        ("voyage-3.5", {"provider": "voyageai"}, (0.06, None)),
        ("rerank-v5.0-pro", {}, (0.05, None)),
        ("tts-1", {}, None),
        ("gpt-4o-audio-preview", {"input_audio_tokens": 5}, (2.5, "at_least")),
        ("sonar-deep-research", {"provider": "perplexity"}, (2, "estimate")),
        (SONNET, {"cache_write_tokens": M}, (3.75, "at_least")),
        (SONNET, {"cache_write_tokens": M, "cache_write_1h_tokens": 0}, (3.75, None)),
        (SONNET, {"maybe_free": True}, (3, "at_most")),
        (SONNET, {"maybe_free": True, "also_billed": "x"}, (3, "estimate")),
    ],
)
def test_the_list_prices_a_call_in_its_context_or_says_that_it_cannot(model, usage, expected):
    assert cost(model, **usage) == expected


def test_media_agree_with_genai_prices():
    counts = {
        "input_tokens": 9000,
        "output_tokens": 800,
        "cache_read_tokens": 3000,
        "input_audio_tokens": 4000,
        "cache_audio_read_tokens": 700,
        "output_audio_tokens": 300,
        "input_image_tokens": 900,
        "cache_image_read_tokens": 110,
    }
    theirs = genai_prices.calc_price(genai_prices.Usage(**counts), "gpt-realtime")
    assert cost("gpt-realtime", **counts) == (float(theirs.total_price), None)


@pytest.mark.parametrize(
    ("model", "more", "usage", "expected"),
    [
        (SONNET, "", {"cache_read_tokens": M}, (0.2, None)),
        (SONNET, "", {"cache_write_tokens": M, "cache_write_1h_tokens": M}, (4, None)),
        (SONNET, "", {"web_searches": 100}, (3, None)),
        (SONNET, "", {"region": "us"}, (2.2, None)),
        (SONNET, "", {"speed": "fast"}, None),
        (OPUS, "", {"speed": "fast"}, (8, None)),
        (f"{SONNET}-20260101", f"[{SONNET}-fast]\ninput=7\noutput=1", {"speed": "fast"}, (7, None)),
        ("mine", "", {}, (1, None)),
        ("mine", "", {"cache_read_tokens": M}, (1, "estimate")),
        ("mine", "", {"web_searches": 5}, (1, "at_least")),
        ("mine", "web_search = 20", {"web_searches": 50}, (2, None)),
        ("mine", "", {"service_tier": "priority"}, (1, "at_least")),
        ("mine", "[mine-priority]\ninput=6\noutput=1", {"service_tier": "priority"}, (6, None)),
        ("mine", '["ollama/mine"]\ninput=0\noutput=0', {"provider": "groq"}, (1, None)),
        ("free", "[free]\ninput=0\noutput=0", {"cache_read_tokens": 5, "speed": "fast"}, (0, None)),
        ("mine", '["ollama/mine"]\ninput=0\noutput=0', {"provider": "ollama"}, (0, None)),
    ],
)
def test_what_a_price_file_leaves_out_follows_the_list_or_is_doubted(model, more, usage, expected):
    assert cost(model, OWN + more, **usage) == expected


def test_rates_taken_in_proportion_are_named_only_where_a_call_needs_them():
    def advice(**usage):
        return priced(OWN).price(SONNET, Usage(9, 9, **usage), at_ns=NOW).rate.advice

    assert advice() is None
    assert "no cache_read rate, so the list's own proportions" in advice(cache_read_tokens=5)


def test_a_file_that_answers_does_not_load_the_list():
    prices = priced("discount = 0.5\n" + OWN)
    assert prices.price(SONNET, Usage(M, 0), at_ns=NOW).nano == 10**9
    assert "listing" not in vars(prices)


def test_the_closest_discount_counts():
    text = (
        "discount = 0.5\n[providers.anthropic]\ndiscount = 0.2\n[providers.bedrock]\ndiscount = 0\n"
        f"[{OPUS}]\ndiscount = 0.1\n[mine]\ninput = 1\noutput = 1\n"
    )
    models = ["gpt-4o", SONNET, f"us.anthropic.{SONNET}", f"{OPUS}-20260101", "mine"]
    assert [cost(model, text)[0] for model in models] == [1.25, 2.4, 3.3, 4.5, 0.5]
    assert priced(text).price(SONNET, Usage(M, 0), at_ns=NOW).list_nano == 3 * 10**9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("discount = 20", "0.2 is 20% off"),
        ("discount = -0.1", "has discount = -0.1"),
        ("discount = 1e99", "has discount = 1E"),
        ('discount = "20%"', 'has discount = "20%"'),
        ("input = 1\noutput = 1", "only `discount` goes there"),
        ("[providers.x]\ndiscont = 0.1", r"prices.toml:1: .providers.x. has `discont`"),
        ("[[m]]\nfrom = 2026-01-01\ndiscount = 0.1", "holds at all times"),
        ("[m]\ncontext_window = 1.5", "a number of tokens"),
        ("[m]", "needs `input`"),
    ],
)
def test_a_faulty_setting_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        priced(text)


@pytest.mark.parametrize("text", ["", "\ufeff\r\n", "# input = 3\n"])
def test_an_empty_price_file_is_an_error(tmp_path, text):
    (tmp_path / "p.toml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=r"p\.toml: the price file is empty"):
        Prices(tmp_path / "p.toml")


def test_the_context_window_is_the_files_or_the_lists():
    prices = priced("[mine]\ncontext_window = 8192")
    assert [prices.context_window(m) for m in ("mine", "gpt-4o", "other")] == [8192, 128_000, None]


def test_the_dearest_rate_allows_for_each_context_and_for_cache_writes():
    priority = [Context("gpt-4o", service_tier="priority")]
    assert Prices().dearest("gpt-4o", at_ns=NOW, contexts=priority).input == Decimal("4.25")
    assert priced(OWN).dearest(SONNET, at_ns=NOW).cache_write_1h == 4
    assert Prices().dearest(SONNET, at_ns=NOW, contexts=[Context(SONNET, speed="fast")]) is None
