import random
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest

from shp_trace.core.errors import InputError
from shp_trace.core.prices import Prices, Tokens


def ns(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * 10**9


NOW = ns("2026-06-01")


def priced(text):
    return Prices.from_text(text, "prices.toml")


def test_a_call_rounds_up_to_the_nano_dollar():
    rate = priced("[m]\ninput = 0.0001\noutput = 0").rate("m", at_ns=NOW)
    assert rate.cost_nano(Tokens(11, 500)) == 2


def test_each_kind_of_token_has_its_own_rate():
    text = "[m]\ninput=1\noutput=10\ncache_read=0.1\ncache_write=2\ncache_write_1h=3"
    tokens = Tokens(1000, 5, cache_read=600, cache_write=300, cache_write_1h=100)
    assert priced(text).rate("m", at_ns=NOW).cost_nano(tokens) == (100 + 50 + 60 + 400 + 300) * 1000


def test_dated_prices_apply_from_their_day_and_the_catalog_before_them():
    prices = priced(
        "[[gpt-4o]]\nfrom=2026-03-01\ninput=2\noutput=1\n"
        '[[gpt-4o]]\nfrom="2026-02-01"\ninput=1\noutput=1\n'
    )
    days = ["2026-01-31T23:59:59", "2026-02-01", "2026-03-01"]
    assert [prices.rate("gpt-4o", at_ns=ns(day)).input for day in days] == [Decimal("2.5"), 1, 2]


def test_a_file_as_people_type_it_is_read(tmp_path):
    path = tmp_path / "prices.toml"
    path.write_bytes(b"\xef\xbb\xbf[GPT-4.1]\r\ninput = 7\r\noutput = 8\r\n")
    assert Prices(path).rate("openai/gpt-4.1-2025-04-14", at_ns=NOW).input == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[m]\ninput = 1", "prices.toml:1: .m. needs `output`"),
        ("\n[m]\ninput = -1\noutput = 1", "prices.toml:2: .m. has input = -1"),
        ("[m]\ninput = nan\noutput = 1", "has input = NaN"),
        ('[m]\ninput = "5"\noutput = 1', 'has input = "5"'),
        ("[m]\ninput = true\noutput = 1", "has input = True"),
        ("[m]\ninput = 1\noutput = 1\ncache_reads = 1", "has `cache_reads`"),
        ("[m]\ninput = 1,5", "not valid TOML.*line 2"),
        ("[[m]]\ninput=1\noutput=1\n[[m]]\ninput=2\noutput=1", "two prices at once"),
        ('[m]\ninput=1\noutput=1\nfrom="01/02/2026"', "Give a date"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        priced(text)


@pytest.mark.parametrize(
    ("model", "provider", "rate"),
    [
        ("claude-sonnet-4-5-20250929", None, "3"),
        ("claude-sonnet-4-20250514", "anthropic", "3"),
        ("claude-3-opus-20240229", None, "15"),
        ("openai/gpt-4o", None, "2.5"),
        ("GPT-4o", "strands-agents", "2.5"),
        ("gpt-4o-2024-05-13", None, "5"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", None, "3.3"),
        ("models/gemini-2.5-flash", "gcp.gen_ai", "0.3"),
        ("text-embedding-3-small", "openai", "0.02"),
    ],
)
def test_the_catalog_is_found_under_prefixes_and_suffixes(model, provider, rate):
    assert Prices().rate(model, provider, at_ns=NOW).input == Decimal(rate)


def test_a_loose_match_is_suggested_and_never_used():
    prices = Prices()
    assert prices.rate("claude-3-opus-local", at_ns=NOW) is None
    assert "nearest listed is 'claude-3-opus-latest'" in prices.why_unpriced("claude-3-opus-local")


@pytest.mark.parametrize("model", ["o3", "claude-sonnet-4-5", "gemini-2.5-pro", "deepseek-chat"])
def test_bands_agree_with_the_catalog_across_dates_hours_and_tiers(model):
    prices, chance = Prices(), random.Random(1)
    for _ in range(60):
        second = chance.randrange(ns("2025-01-01"), ns("2026-12-01")) // 10**9
        size = chance.choice([1000, 200_000, 200_001, 400_000])
        theirs = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=size, output_tokens=77, cache_read_tokens=500),
            model,
            genai_request_timestamp=datetime.fromtimestamp(second, UTC),
        )
        when = {"at_ns": second * 10**9, "input_tokens": size}
        ours = prices.rate(model, **when).cost_nano(Tokens(size, 77, 500))
        assert ours == theirs.total_price * 10**9
        assert ours <= prices.dearest(model, **when).cost_nano(Tokens(size, 77, 500))
