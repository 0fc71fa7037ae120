"""The cap, and the other limits."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.support.gateway import APIS, until
from tests.support.provider import Turn


def agent(id, parent=None):
    return {"x-shp-agent-id": id} | ({"x-shp-parent-agent-id": parent} if parent else {})


def test_twenty_greedy_agents_use_most_of_the_cap_and_no_more(gateway, provider, ask, run, stream):
    draw = random.Random(15)
    provider.script = lambda seen: Turn(output=draw.choice([500, 3000, 10**6]), pause_sec=0.002)

    def work(number):
        fields = {"headers": agent(f"w{number}"), "stream": number % 3 > 0, "prompt": "go " * 5000}
        while (reply := program.post(APIS[number % 4], **fields)).is_success:
            pass
        return reply.text

    with gateway(usd=3) as program, ThreadPoolExecutor(20) as pool:
        assert all("--max-total-usd" in text for text in pool.map(work, range(20)))
    assert Decimal("2.4") <= provider.bill <= 3
    assert ask("summary", *stream)["total_usd"] == provider.bill
    assert (program.status, "Refused 20 calls" in program.said) == (1, True)
    run("audit", *stream)


@pytest.mark.parametrize(
    ("api", "status", "field", "word"),
    [
        ("messages", 402, "type", "billing_error"),
        ("responses", 400, "type", "budget_exceeded"),
        ("chat", 400, "type", "budget_exceeded"),
        ("gemini", 400, "status", "FAILED_PRECONDITION"),
    ],
)
def test_a_refusal_stops_its_program_and_says_why(gateway, provider, api, status, field, word):
    provider.script = lambda seen: Turn(output=10**6)
    with gateway(usd="0.1") as program:
        assert program.post(api).is_success
        reply = program.post(api)
    assert 4096 < provider.seen[0].cap < 6667
    assert (reply.status_code, reply.json()["error"][field]) == (status, word)
    told = reply.json()["error"]["message"]
    assert told.startswith(f"shp-trace: ${provider.bill.normalize()} is spent. A request needs up")
    assert told.endswith("of $0.10 is left. Raise max_total_usd (--max-total-usd).")
    assert len(provider.billed) == 1
    assert "cut 1 answer short" in program.said


def test_a_call_that_asks_for_little_output_needs_little_money(gateway, records):
    with gateway(usd="0.02") as program:
        assert program.post(max_tokens=4096).status_code == 402
        assert program.post(max_tokens=500).is_success
    (final,) = records("tree.final")
    assert (final["outcome"], final["refusedCalls"], program.status) == ("completed", 1, 1)


@pytest.mark.parametrize("api", ["messages", "responses", "gemini"])
def test_input_is_counted_before_it_is_refused(gateway, provider, api):
    with gateway(usd="0.25") as program:
        provider.counts = False
        assert not program.post(api, prompt="word" * 25_000).is_success
        provider.counts = True
        assert program.post(api, prompt="word" * 25_000, stream=True).is_success
    assert ["oken" in seen.path for seen in provider.seen] == [True, True, False]
    assert provider.seen[1].headers["x-api-key"] == provider.seen[2].headers["x-api-key"]


def test_a_continuation_is_input_of_an_unknown_size(gateway, provider):
    with gateway() as program:
        assert "(continuationToken)" in program.post("gemini", continuationToken="abc").text
    assert not provider.seen


def test_a_model_with_no_price_is_refused_before_the_call(gateway, provider):
    with gateway() as program:
        assert "--prices" in program.post(model="never-heard-of").text
    assert (program.status, provider.seen, "--prices" in program.said) == (1, [], True)


def test_the_model_that_gemini_cli_asks_for_has_a_price(ask):
    assert ask("prices", "gemini-3.1-pro-preview-customtools")[0]["output"] == 12


def test_what_cannot_be_bounded_is_named_or_with_strict_refused(gateway, provider):
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    with gateway() as program:
        assert program.post(tools=tools).is_success
    assert "could not bind the provider's tool web_search_20250305" in program.said
    with gateway("--strict") as program:
        assert "--strict" in program.post(tools=tools).text
        assert program.post().is_success
        search = {"type": "tool_search"}
        assert "--strict" in program.post("responses", tools=[search]).text
        assert program.post("responses", tools=[search | {"execution": "client"}]).is_success
    assert len(provider.seen) == 3


def test_embeddings_are_metered(gateway, provider, records):
    with gateway(usd="0.01") as program:
        url, body = f"{program.env['OPENAI_BASE_URL']}/embeddings", {"model": "acme", "input": "a"}
        assert program.client.post(url, json=body).is_success
        assert program.client.post(url, json=body | {"input": "a" * 9000}).status_code == 400
    assert [seen.body for seen in provider.seen] == [body]
    assert records("usage")[0]["costUSD"] == provider.bill > 0


@pytest.mark.parametrize(
    ("most", "rejection", "caps"),
    [
        (16384, "max_tokens is too large: {}. At most 16384.", [32000, 16384, 16384]),
        (8192, "maxOutputTokens is {}, not 1 to 8193 (exclusive).", [32000, 8192, 8192]),
        (8000, "The context length is 8192, and {} is asked.", [32000, 2048, 32000, 2048]),
    ],
)
def test_a_cap_that_we_added_is_lowered_to_the_models(gateway, provider, most, rejection, caps):
    provider.script = lambda seen: (
        Turn() if seen.cap <= most else Turn(status=400, error=rejection.format(seen.cap))
    )
    with gateway() as program:
        assert program.post("chat").is_success and program.post("chat").is_success
        assert [seen.cap for seen in provider.seen] == caps
        if most == 8000:
            assert program.post("chat", max_tokens=9000).status_code == 400


def test_a_cap_that_we_added_takes_the_name_that_the_server_wants(gateway, provider):
    rejected = Turn(status=400, error="Use max_completion_tokens in place of max_tokens.")
    provider.script = lambda seen: rejected if "max_tokens" in seen.body else Turn()
    with gateway() as program:
        assert program.post("chat").is_success
    assert provider.seen[1].body["max_completion_tokens"] == 32_000


def test_other_limits_bind_only_if_given(gateway, records):
    with gateway() as program:
        for number in range(12):
            assert program.post(headers=agent(f"a{number + 1}", f"a{number}")).is_success
    assert [name for name in records("tree.start")[0] if "max" in name] == ["maxTotalUSD"]


@pytest.mark.parametrize(
    ("flag", "callers"),
    [
        ("--max-depth=1", [agent("a"), agent("b", "a")]),
        ("--max-fan-out=1", [agent("a"), agent("a"), agent("b")]),
        ("--max-total-iterations=2", [agent("a"), {}, {}]),
        ("--max-child-iterations=1", [{}, {}, agent("a"), agent("b"), agent("a")]),
        ("--max-child-usd=0.1", [{}, agent("a"), agent("b"), agent("a")]),
    ],
)
def test_each_limit_refuses_and_names_its_flag(gateway, provider, run, stream, flag, callers):
    provider.script = lambda seen: Turn(output=5000)
    with gateway(flag) as program:
        *passed, refused = (program.post(headers=each) for each in callers)
        again = program.post(headers=callers[-1])
    assert all(reply.is_success for reply in passed)
    assert flag.partition("=")[0] in refused.text and again.text == refused.text
    assert len(provider.billed) == len(passed)
    run("audit", *stream)


def test_the_deadline_ends_a_call_and_refuses_the_next(gateway, provider, records):
    provider.script = lambda seen: Turn(stop_after=0)
    with gateway("--max-duration-sec=2") as program:
        assert program.post().status_code == 504
        assert "--max-duration-sec" in program.post().text
    assert records("usage")[0]["unknownUSD"] > provider.bill


def test_too_many_calls_at_once_wait(gateway, provider, records):
    turn = Turn(stop_after=0)
    provider.script = lambda seen: turn
    with gateway("--max-concurrency=2") as program, ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(program.post, headers=agent(name)) for name in "abcde"]
        until(lambda: len(records("subagent.start")) == 5 and len(provider.seen) >= 2)
        assert len(records("model.request")) == 2
        turn.resume.set()
        assert all(call.result().is_success for call in calls)


def test_a_config_gives_the_budget_and_the_models(gateway, provider, records, tmp_path):
    config = 'deny = ["Shell(rm)"]\nlimits.max_output_tokens = 5000\ngrants.models = ["acme"]'
    (tmp_path / "c.toml").write_text(config)
    with gateway("--config", tmp_path / "c.toml", "--label", "team=a") as program:
        assert program.post().is_success
        assert "grant model:gpt-6.3-astra" in program.post(model="gpt-6.3-astra").text
    assert [seen.cap for seen in provider.seen] == [5000]
    assert json.loads(records("tree.start")[0]["labels"]) == {"team": "a"}
    assert "does not apply the config's deny" in program.said
