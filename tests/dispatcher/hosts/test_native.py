"""The built-in turn in each provider's own format."""

import json
from decimal import Decimal

import pytest
from anthropic.types import MessageCountTokensParams
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming as Messages
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming as Chat
from openai.types.responses.input_token_count_params import InputTokenCountParams
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from dispatcher import Capability, RedactionPolicy
from dispatcher.hosts import asking
from tests.support import provider
from tests.support.agents import records
from tests.support.model_server import Response, completion, scripted
from tests.support.provider import Provider, Turn
from tests.support.sdk_types import fits

TYPES = {"anthropic": Messages, "responses": ResponseCreateParamsNonStreaming, "chat": Chat}
COUNTERS = {"anthropic": MessageCountTokensParams, "responses": InputTokenCountParams}
USAGE = {"usage": {"input_tokens": 100, "output_tokens": 10}}
THOUGHT = {"type": "thinking", "thinking": "Room 101.", "signature": "c2ln101"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "list_directory", "input": {}}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAA101"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "list_directory"}
CALL |= {"arguments": "{}"}
WRITE = {"path": "half.txt", "content": "The first ha"}


def message(*blocks, stop=None):
    stop = stop or ("tool_use" if blocks else "end_turn")
    content = list(blocks) or [{"type": "text", "text": "Done."}]
    return {"type": "message", "content": content, "stop_reason": stop} | USAGE


def said(text="Done.", **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    head = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return head | {"content": content} | more


def response(*items, cut=None):
    ending = {"status": "incomplete", "incomplete_details": {"reason": cut}} if cut else {}
    return {"status": "completed", "output": list(items) or [said()]} | USAGE | ending


def rejection(text):
    return Response({"type": "error", "error": {"message": text}}, 400)


@pytest.fixture
def flags(agent, events, prices):
    prices.write_text(provider.PRICES)
    common = ["--model", "acme", "--prices", prices, "--events", events]
    return lambda api, prompt="Go.": ["dispatch", agent, prompt, "--api", api, *common]


@pytest.mark.parametrize("api", TYPES)
def test_each_format_runs_tools_within_its_sdks_types(
    api, flags, ask, run, events, prices, tmp_path, monkeypatch
):
    (tmp_path / "a.txt").write_text("alpha")
    reads = [("read_file", {"path": name}) for name in ("a.txt", "none.txt")]
    turns = iter([Turn(calls=reads), Turn(calls=reads[:1]), Turn()])
    with Provider(lambda _: next(turns)) as server:
        for name, address in server.addresses.items():
            monkeypatch.setenv(f"{name.upper()}_BASE_URL", address)
            monkeypatch.setenv(f"{name.upper()}_API_KEY", f"key-of-{name}")
        result = ask(*flags(api), "--allow-delegation")
    assert (result["answer"], result["evidence"]["tool_calls"]) == ("The answer.", 3)
    assert all(fits(seen.body, TYPES[api]) for seen in server.seen)
    assert not fits(server.seen[0].body | {"max_token": 1}, TYPES[api])
    assert server.seen[2].raw.count(b"alpha") == 2
    keys = [server.seen[0].headers.get(name) for name in ("x-api-key", "authorization")]
    own = ["key-of-anthropic", None] if api == "anthropic" else [None, "Bearer key-of-openai"]
    assert keys == own
    assert ask("summary", events)["total_usd"] == server.bill
    run("audit", events, "--prices", prices, "--strict")


def test_signed_blocks_go_back_unchanged_after_a_start_that_is_cached(turn):
    blocks = [THOUGHT, {"type": "redacted_thinking", "data": "x101"}, USE]
    with scripted(message(*blocks, {"type": "text", "text": ""}), message()) as server:
        digits = Capability(backend=server.url, redaction=RedactionPolicy([r"Digits(\d{3})"]))
        assert turn(server, {"thinking": 2000}, api="anthropic", capability=digits).completed
    first, second = (each.body for each in server.received)
    assert server.received[0].path == "/v1/messages" and fits(second, Messages)
    assert first["thinking"] == {"type": "enabled", "budget_tokens": 2000}
    assert second["messages"][1] == {"role": "assistant", "content": blocks}
    assert second | {"messages": second["messages"][:1]} == first
    marked = (first, first["tools"][-1], first["system"][-1], first["messages"][0]["content"][-1])
    assert all("cache_control" in each for each in marked)
    assert json.dumps(second).count("cache_control") == 4  # The most that the API takes.


def test_signed_blocks_are_not_handed_to_a_child(turn):
    invoke = USE | {"name": "invoke_agent", "input": {"prompt": "Help."}}
    with scripted(message(THOUGHT, invoke), message(), message()) as server:
        turn(server, {"allow_delegation": True}, api="anthropic")
    assert [THOUGHT["signature"] in str(each.body) for each in server.received] == [0, 0, 1]


@pytest.mark.parametrize(
    ("asked", "cap", "used"), [(500, 4096, 1024), (9000, 4096, 3072), (2000, 1200, 0), (0, 4096, 0)]
)
def test_thinking_is_a_budget_that_the_api_takes(turn, asked, cap, used):
    with scripted(message()) as server:
        result = turn(server, {"thinking": asked}, api="anthropic", max_output_tokens=cap)
    sent = {"type": "enabled", "budget_tokens": used} if used else {"type": "disabled"}
    assert server.received[0].body["thinking"] == sent
    assert [each.used for each in result.adjusted] == [used] * (asked != used)


@pytest.mark.parametrize(
    ("thinking", "text", "field", "sent", "adjusted"),
    [
        (2000, 'Not "thinking.type.enabled": use "adaptive"', "thinking", {"type": "adaptive"}, 1),
        (0, "thinking.type: use between_tools", "thinking", {"type": "between_tools"}, 0),
        (0, "thinking.type.disabled is not supported. Use adaptive.", "thinking", None, 1),
        (None, "cache_control: Extra inputs are not permitted", "cache_control", None, 0),
    ],
)
def test_a_rejected_setting_is_worded_again(turn, thinking, text, field, sent, adjusted):
    with scripted(rejection(text), message()) as server:
        result = turn(server, {"thinking": thinking}, api="anthropic")
    assert server.received[1].body.get(field) == sent and fits(server.received[1].body, Messages)
    assert (result.completed, result.iterations, len(result.adjusted)) == (True, 1, adjusted)


def test_reasoning_is_carried_between_steps_and_nothing_is_stored(turn):
    items = [REASONING, said("Looking.", phase="commentary"), CALL]
    last = response(said("So.", phase="commentary"), said(phase="final_answer"))
    with scripted(response(REASONING | {"status": None}, *items[1:]), last) as server:
        assert turn(server, {"thinking": 2000}, api="responses").answer == "Done."
    body = server.received[1].body
    assert body["input"][1:4] == items and body["input"][4]["call_id"] == "c1"
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert body["reasoning"] == {"effort": "medium"} and fits(body, TYPES["responses"])


def test_no_id_is_sent_that_only_a_store_could_resolve(turn):
    bare = REASONING | {"encrypted_content": None}
    no_include = rejection("Encrypted content is not supported with this model.")
    with scripted(no_include, response(bare, said("Hm."), CALL), response()) as server:
        assert turn(server, api="responses").completed
    body = server.received[2].body
    assert "include" not in body and fits(body, TYPES["responses"])
    assert len(body["input"]) == 4 and not any("id" in item for item in body["input"])


def test_sealed_reasoning_is_held_for_the_tokens_that_it_stands_for(turn, events):
    long = response(REASONING, CALL) | {"usage": {"input_tokens": 100, "output_tokens": 4000}}
    with scripted(long, response()) as server:
        turn(server, api="responses")
    held = records(events, "model.request")[1]["data"]["heldUSD"]
    assert held >= Decimal(100 + 4000 + 10 * 4096).scaleb(-6)


@pytest.mark.parametrize(
    ("api", "reply", "code"),
    [
        ("anthropic", message(stop="max_tokens"), "output_tokens"),
        ("anthropic", message(stop="refusal"), "content_filter"),
        ("anthropic", message(stop="pause_turn"), "model_reply"),
        ("anthropic", message(stop="tool_use"), "model_reply"),
        ("anthropic", completion("The other format."), "model_reply"),
        ("responses", response(cut="max_output_tokens"), "output_tokens"),
        ("responses", response(cut="content_filter"), "content_filter"),
        ("responses", response(said(content=[{"type": "refusal"}])), "content_filter"),
        ("responses", response() | {"status": "in_progress"}, "model_reply"),
        ("responses", response() | {"status": "failed", "error": {"code": "x"}}, "model_reply"),
    ],
)
def test_only_a_good_ending_completes_a_child(turn, api, reply, code):
    with scripted(reply) as server:
        assert turn(server, api=api).code == code


def test_a_call_that_was_cut_short_is_not_run(turn, tmp_path):
    cut = CALL | {"name": "write_file", "arguments": json.dumps(WRITE), "status": "incomplete"}
    for api, replies in {
        "anthropic": (
            message(USE | {"name": "write_file", "input": WRITE}, stop="max_tokens"),
            message(),
        ),
        "responses": (response(cut, cut="max_output_tokens"), response()),
    }.items():
        with scripted(*replies) as server:
            assert turn(server, api=api).completed
        assert "not JSON" in str(server.received[1].body)
    assert not (tmp_path / "half.txt").exists()


def test_an_empty_answer_that_is_sent_back_leaves_no_empty_turn(turn):
    fitting = message({"type": "text", "text": "1"}, stop="end_turn")
    with scripted(message() | {"content": []}, fitting) as server:
        assert turn(server, {"output_schema": {}}, api="anthropic").output == 1
    assert [each["role"] for each in server.received[1].body["messages"]] == ["user"]


@pytest.mark.parametrize("api", COUNTERS)
@pytest.mark.parametrize("size", [66_000, 100_000])
def test_a_long_prompt_is_counted_once_and_keeps_its_output_cap(
    api, size, flags, ask, run, events, prices
):
    """By their bytes, the first would have its cap lowered and the second would be refused."""
    turns = iter([Turn(calls=[("list_directory", {})]), Turn()])
    with Provider(lambda _: next(turns)) as server:
        more = ["--api-base", f"{server.url}/v1"]
        result = ask(*flags(api, "word " * (size // 5)), *more)
    counter, *calls = server.seen
    assert fits(counter.body, COUNTERS[api]) and [each.cap for each in calls] == [4096, 4096]
    assert result["evidence"]["cost_usd"] == server.bill and not result["unbounded"]
    run("audit", events, "--prices", prices, "--strict")


@pytest.mark.parametrize(("host", "path"), [("anthropic", "count"), ("openai", "input")])
def test_a_chat_is_counted_in_its_providers_own_format(flags, ask, monkeypatch, host, path):
    monkeypatch.setattr(asking, "provider_of", lambda _: host)
    with Provider() as server:
        ask(*flags("chat", "word " * 20_000), "--api-base", f"{server.url}/v1")
    assert [each.path.rpartition("/")[2] for each in server.seen] == [
        f"{path}_tokens",
        "completions",
    ]


@pytest.mark.parametrize(("counts", "words"), [(True, 80_000), (False, 20_000)])
def test_the_cap_stays_hard_and_the_refusal_says_what_to_raise(flags, ask, counts, words):
    with Provider() as server:
        server.counts = counts
        result = ask(*flags("anthropic", "word " * words), "--api-base", server.url, status=1)
    assert result["code"] == "budget_usd" and not server.billed
    assert result["reason"].startswith("A request needs up to $0.3")
    assert "$0.25 of $0.25 is left. Raise max_child_usd (--max-child-usd)." in result["reason"]
