import csv
import random
from decimal import Decimal

import msgspec
import pytest

import shp_trace
from shp_trace.core.money import to_usd
from shp_trace.core.prices import Prices
from shp_trace.core.usage import Usage

FILE = """
[providers.openai]
discount = 0.123457
[odd]
input = 0.123456789
output = 7.000000001
input_audio = 33.333333333
web_search = 0.000000007
discount = 0.333333
[claude-opus-4-8]
input = 0.7
output = 3
"""
MODELS = "odd claude-opus-4-8 claude-sonnet-4-5 gpt-realtime gpt-5.4 gemini-2.5-flash sonar".split()
KINDS = "input_usd cache_read_usd cache_write_usd output_usd requests_usd".split()


def any_usage(rng):
    """Parts may exceed their wholes, as in a faulty log."""
    counts = [name for name in Usage.__struct_fields__ if name.endswith(("_tokens", "_searches"))]
    usage = {name: rng.choice([None, None, 0, rng.randrange(99_999)]) for name in counts}
    usage |= {"input_tokens": rng.randrange(400_000), "output_tokens": rng.randrange(99_999)}
    rare = {"service_tier": "flex", "speed": "fast", "region": "us", "also_billed": "x"}
    rare |= {"maybe_free": True, "provider": rng.choice(["vertex_ai", "perplexity"])}
    return Usage(**usage, **{name: word for name, word in rare.items() if rng.random() < 0.15})


@pytest.mark.parametrize("engine", ["duckdb", pytest.param("spark", marks=pytest.mark.integration)])
def test_sql_and_python_agree_on_each_price_and_doubt_and_the_kinds_add_up(
    run, tmp_path, stream, engine, request
):
    (tmp_path / "p.toml").write_text(FILE)
    rng, child, prices = random.Random(12), stream.tree().child(), Prices(tmp_path / "p.toml")
    expected = []
    for _ in range(400):
        model, usage = rng.choice(MODELS), any_usage(rng)
        child.call(None, model=model, **msgspec.to_builtins(usage))
        price = prices.price(model, usage, at_ns=stream.now - 10**9)
        expected.append(
            (to_usd(price.nano), to_usd(price.list_nano), price.rate.certainty, price.rate.advice)
            if price
            else (None,) * 4
        )
    source = stream.write(tmp_path / "e.jsonl")
    if engine == "spark":
        request.getfixturevalue("spark")
        run("archive", source, "--to", source := tmp_path / "archive")
    with shp_trace.load(source, prices=tmp_path / "p.toml", engine=engine) as loaded:
        charged = "SELECT usd, list_usd, price_certainty, price_advice FROM charges ORDER BY line"
        assert [tuple(row.values()) for row in loaded.sql(charged).to_pylist()] == expected
        calls = loaded.sql("SELECT * FROM priced_calls WHERE price_usd IS NOT NULL").to_pylist()
    assert {each[2] for each in expected} == {None, "at_least", "at_most", "estimate"}
    for call in calls:
        assert sum(call[kind] for kind in KINDS) == call["price_usd"]
        assert call["cache_read_tokens"] or not call["cache_read_usd"]


def test_a_call_at_the_edge_of_a_date_or_a_tier_has_one_price(stream, tmp_path):
    dated = "[[m]]\ninput = 1\noutput = 0\n[[m]]\nfrom = 2026-04-01\ninput = 2\noutput = 0\n"
    (tmp_path / "p.toml").write_text(dated)
    child = stream.tree().child()
    for time in ("2026-03-31T23:59:58", "2026-03-31T23:59:59"):  # Each is answered a second later.
        stream.at(time)
        child.call(None, model="m")
    for tokens in (200_000, 200_001):
        child.call(None, model="gemini-2.5-pro", promptTokens=tokens, completionTokens=0)
    with shp_trace.load(stream.write(tmp_path / "e.jsonl"), prices=tmp_path / "p.toml") as loaded:
        charged = loaded.sql("SELECT usd FROM charges ORDER BY line")["usd"].to_pylist()
    assert charged == [Decimal(usd) for usd in ("0.001", "0.002", "0.25", "0.5000025")]


def test_focus_tells_the_list_cost_from_the_billed_one(run, stream, tmp_path):
    (tmp_path / "p.toml").write_text("discount = 0.2\n[m]\ninput = 1\noutput = 10\n")
    stream.tree().child().call(None, model="m").call("0.5", model="m")
    log = stream.write(tmp_path / "e.jsonl")
    text = run("spend", log, "--prices", tmp_path / "p.toml", "--format", "focus").stdout
    names = ("ListCost", "ContractedCost", "BilledCost", "EffectiveCost")
    assert [[Decimal(row[n]) for n in names] for row in csv.DictReader(text.splitlines())] == [
        [Decimal("0.002"), *[Decimal("0.0016")] * 3],
        [Decimal("0.5")] * 4,
    ]


def test_a_total_says_where_a_price_files_missing_cache_rate_came_from(run, stream, tmp_path):
    rates = "[claude-sonnet-4-6]\ninput = 10\noutput = 0\n[m]\ninput = 10\noutput = 0\n"
    (tmp_path / "p.toml").write_text(rates)
    child = stream.tree().child().call(None, model="claude-sonnet-4-6", cachedTokens=1000)
    child.call(None, model="m", cachedTokens=1000)
    words = [stream.write(tmp_path / "e.jsonl"), "--prices", tmp_path / "p.toml"]
    rows = csv.DictReader(run("spend", *words, "--format", "focus").stdout.splitlines())
    assert [(Decimal(row["BilledCost"]), row["x_Certainty"]) for row in rows] == [
        (Decimal("0.001"), "exact"),
        (Decimal("0.01"), "estimate"),
    ]
    said = " ".join(run("summary", *words).output.split())
    assert "the list's own proportions were used" in said
    assert "No cache_read rate is known for m" in said


def test_a_store_prices_a_new_mix_of_tokens_at_the_rates_that_it_kept(run, ask, stream, tmp_path):
    old, new, store = tmp_path / "old.toml", tmp_path / "new.toml", tmp_path / "s.duckdb"
    old.write_text("discount = 0.5\n[claude-sonnet-4-6]\ninput = 10\noutput = 0\n")
    new.write_text("[claude-sonnet-4-6]\ninput = 70\noutput = 0\n")
    child = stream.tree().child().call(None, model="claude-sonnet-4-6", cachedTokens=1000)
    child.call(None, model="claude-sonnet-4-6")
    lines = stream.write(tmp_path / "all.jsonl").read_text().splitlines(keepends=True)
    cached = [n for n, line in enumerate(lines) if '"cachedTokens"' in line]
    (tmp_path / "a.jsonl").write_text("".join(lines[: cached[0]] + lines[cached[0] + 1 :]))
    (tmp_path / "b.jsonl").write_text(lines[cached[0]])
    run("ingest", tmp_path / "a.jsonl", "--store", store, "--prices", old)
    run("ingest", tmp_path / "b.jsonl", "--store", store, "--prices", new)
    assert ask("summary", store)["total_usd"] == Decimal("0.0055")


def test_a_stated_cost_that_a_discount_does_not_come_off_may_be_high(stream, tmp_path, run, ask):
    prices = tmp_path / "p.toml"
    prices.write_text("discount = 0.2\n[m]\ninput = 1\noutput = 10\n[full]\ndiscount = 0\n")
    calls = {
        "stated": (0.5, {}, "at_most"),
        "priced": (None, {}, "exact"),
        "free": (0, {}, "exact"),
        "taken-off": (0.4, {"listUSD": 0.5}, "exact"),
        "no-discount": (0.5, {"model": "full"}, "exact"),
    }
    for name, (usd, more, _) in calls.items():
        stream.tree().child(name).call(usd, **{"model": "m"} | more).end()
    log, spans, store = stream.write(tmp_path / "e.jsonl"), tmp_path / "t.json", tmp_path / "store"
    run("convert", log, "-o", spans, "--prices", prices)
    run("ingest", log, "--store", store, "--prices", prices)
    sql = "SELECT agent, certainty FROM charges WHERE unit = 'call'"
    for words in [log, "--prices", prices], [spans], [spans, "--prices", prices], [store]:
        found = {row["agent"]: row["certainty"] for row in ask("sql", sql, *words)}
        assert found == {name: right for name, (*_, right) in calls.items()}
    with shp_trace.load(spans, prices=prices) as loaded:
        (said,) = [sentence for sentence in loaded.caveats() if "discount" in sentence]
    assert said.startswith("May be high")
