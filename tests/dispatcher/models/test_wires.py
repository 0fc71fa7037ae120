import copy

import pytest

from dispatcher.models.chat import ChatApi
from dispatcher.models.gemini import GeminiWire
from dispatcher.models.messages import MessagesWire
from dispatcher.models.responses import ResponsesWire
from dispatcher.models.wire import joined

LOCAL = "http://127.0.0.1:9/v1"
MESSAGES, RESPONSES, CHAT = MessagesWire(LOCAL), ResponsesWire(LOCAL), ChatApi(LOCAL)
GEMINI = GeminiWire(LOCAL, "m")


def thinking(cap, budget):
    return {"max_tokens": cap, "thinking": {"type": "enabled", "budget_tokens": budget}}


@pytest.mark.parametrize(
    ("wire", "body", "cap", "capped"),
    [
        (MESSAGES, thinking(64000, 32000), 8000, thinking(8000, 6000)),
        (MESSAGES, thinking(64000, 32000), 1100, thinking(1100, 1024)),
        (MESSAGES, thinking(4000, 32000), 8000, thinking(4000, 32000)),
        (MESSAGES, thinking(4000, 2000), 9, {"max_tokens": 9, "thinking": {"type": "disabled"}}),
        (MESSAGES, {"max_tokens": 0}, 8000, {"max_tokens": 0}),
        (RESPONSES, {"new": 1}, 8000, {"new": 1, "max_output_tokens": 8000}),
        (RESPONSES, {"max_output_tokens": "9999"}, 80, {"max_output_tokens": 80}),
        (CHAT, {"max_tokens": -1}, 80, {"max_tokens": 80}),
        (GEMINI, {}, 80, {"generationConfig": {"maxOutputTokens": 80}}),
        (
            GEMINI,
            {"generation_config": {"thinkingConfig": {"thinking_budget": 8192}}},
            8000,
            {
                "generation_config": {
                    "thinkingConfig": {"thinking_budget": 6000},
                    "maxOutputTokens": 8000,
                }
            },
        ),
    ],
)
def test_a_cap_is_added_or_lowered_with_the_thinking_budget(wire, body, cap, capped):
    before = copy.deepcopy(body)
    assert wire.capped(body, cap) == capped
    assert body == before


def delta(kind, **fields):
    return {"type": kind, "index": 0, **fields}


def piece(**fields):
    return {"id": "r", "choices": [{"delta": {"tool_calls": [{"index": 0, **fields}]}}]}


START = {"id": "r", "usage": {"input_tokens": 70, "cache_read_input_tokens": 30}}
CALL = {"type": "function_call", "call_id": "c", "name": "read", "arguments": '{"a":1}'}
COUNTS = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {}}
PARTS = {"parts": [{"functionCall": {"id": "c", "name": "read", "args": '{"a":1}'}}]}
STREAMS = {
    MESSAGES: [
        {"type": "message_start", "message": START},
        delta("content_block_start", content_block={"type": "tool_use", "id": "c", "name": "read"}),
        delta("content_block_delta", delta={"partial_json": '{"a"'}),
        delta("content_block_delta", delta={"partial_json": ":1}"}),
        delta("message_delta", delta={}, usage={"output_tokens": 2}),
        delta(
            "message_delta",
            delta={"stop_reason": "tool_use"},
            usage={"output_tokens": 5, "input_tokens": None},
        ),
    ],
    RESPONSES: [
        {"type": "response.created", "response": {"id": "r", "usage": COUNTS}},
        {"type": "response.output_item.done", "item": CALL},
        {"type": "response.incomplete", "response": {"id": "r", "usage": COUNTS, "output": []}},
    ],
    CHAT: [
        piece(id="c", function={"name": "read", "arguments": '{"a"'}),
        piece(function={"arguments": ":1}"}),
        {"choices": [{"finish_reason": "tool_calls"}]},
        {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 5}},
    ],
    GEMINI: [
        {
            "responseId": "r",
            "candidates": [{"content": PARTS}],
            "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 1},
        },
        {
            "candidates": [{"finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 5},
        },
    ],
}


@pytest.mark.parametrize("wire", STREAMS)
def test_a_whole_stream_gives_its_bill_and_its_tool_calls(wire):
    receipt = wire.usage(STREAMS[wire])
    counts = receipt.usage.input_tokens, receipt.usage.output_tokens
    assert (counts, receipt.response_id) == ((100, 5), "r")
    calls = wire.asked(joined(wire.stream(), STREAMS[wire]))
    assert [call[:3] for call in calls] == [("c", "read", '{"a":1}')]


@pytest.mark.parametrize("wire", STREAMS)
def test_a_stream_that_breaks_off_anywhere_states_no_output_and_is_not_free(wire):
    for end in range(len(STREAMS[wire])):
        receipt = wire.usage(STREAMS[wire][:end])
        assert not receipt.free
        assert receipt.usage is None or receipt.usage.output_tokens is None


def test_an_overload_is_free_only_before_the_message_has_started():
    error = {"type": "error", "error": {"type": "overloaded_error"}}
    assert MESSAGES.usage([error]).free
    assert not MESSAGES.usage([STREAMS[MESSAGES][0], error]).free


@pytest.mark.parametrize(("text", "output"), [("", 0), ("Words.", None)])
def test_gemini_is_believed_that_it_wrote_nothing_only_if_it_wrote_nothing(text, output):
    candidate = {"finishReason": "STOP", "content": {"parts": [{"text": text}]}}
    reply = {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 9}}
    assert GEMINI.usage(reply).usage.output_tokens == output
    assert GEMINI.usage([reply]).usage.output_tokens == output


def test_what_a_counter_does_not_take_counts_by_its_bytes():
    counter = MESSAGES.counter({"model": "m", "messages": [], "new": "x" * 500})
    assert counter.body == {"model": "m", "messages": []}
    assert 510 < counter.tokens({"input_tokens": 10}) < 530
    assert counter.tokens({"input_tokens": 0}) is None
    assert RESPONSES.counter({"prompt": {"id": "p"}}) is None


def test_input_that_the_provider_keeps_is_part_of_the_bound():
    assert MESSAGES.bound({"thread": {"previous_message_id": "m1"}}).follows == "m1"
    assert MESSAGES.bound({"resumption": {"token": "t"}}).hidden == ("resumption",)


def test_tools_that_travel_in_the_input_are_offered_and_bounded_too():
    space = {"type": "namespace", "name": "team", "tools": [{"type": "function", "name": "spawn"}]}
    body = {"input": [{"type": "additional_tools", "tools": [space, {"type": "web_search"}]}]}
    assert list(RESPONSES.offered(body)) == ["spawn", "web_search"]
    assert RESPONSES.bound(body).unbounded == ("the provider's tool web_search",)


@pytest.mark.parametrize(
    ("tool", "is_the_clients"),
    [
        ({"type": "tool_search", "execution": "client"}, True),
        ({"type": "tool_search", "execution": "server"}, False),
        ({"type": "tool_search"}, False),
        ({"type": "shell", "environment": {"type": "local"}}, True),
        ({"type": "shell", "environment": {"type": "container_auto"}}, False),
        ({"type": "shell", "environment": "local"}, False),
        ({"type": "shell"}, False),
        ({"type": "web_search", "execution": "client"}, False),
    ],
)
def test_a_tool_that_either_side_can_run_is_bounded_if_the_client_runs_it(tool, is_the_clients):
    named = () if is_the_clients else (f"the provider's tool {tool['type']}",)
    for body in (
        {"tools": [tool]},
        {"tools": [{"type": "namespace", "name": "team", "tools": [tool]}]},
        {"input": [{"type": "additional_tools", "tools": [tool]}]},
    ):
        assert RESPONSES.bound(body).unbounded == named
