import pytest

from dispatcher.models.api import Conversation
from dispatcher.models.chat import ChatApi

LOCAL, OPENAI = "http://127.0.0.1:9/v1", "https://api.openai.com/v1"


@pytest.mark.parametrize(
    ("backend", "body", "capped"),
    [
        (LOCAL, {}, {"max_tokens": 100}),
        (OPENAI, {}, {"max_completion_tokens": 100}),
        (LOCAL, {"max_completion_tokens": 900}, {"max_completion_tokens": 100}),
        (
            LOCAL,
            {"reasoning": {"max_tokens": 100, "exclude": True}},
            {"reasoning": {"max_tokens": 75, "exclude": True}, "max_tokens": 100},
        ),
        (
            LOCAL,
            {"stream": True},
            {"stream": True, "stream_options": {"include_usage": True}, "max_tokens": 100},
        ),
    ],
)
def test_a_capped_body_keeps_to_the_cap_and_asks_for_its_usage(backend, body, capped):
    before = dict(body)
    assert ChatApi(backend).capped(body, 100) == capped
    assert body == before


def test_a_streams_usage_counts_only_once_it_has_finished():
    running = {"id": "r", "choices": [{}], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    last = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 5}}
    api = ChatApi(LOCAL)
    whole = api.usage([running, {"choices": [{"finish_reason": "stop"}]}, last])
    assert (whole.usage.output_tokens, whole.response_id, whole.finish_reason) == (5, "r", "stop")
    assert api.usage([running]).usage is None


@pytest.mark.parametrize(
    ("backend", "fields"),
    [
        (OPENAI, {"reasoning_effort": "medium"}),
        ("https://generativelanguage.googleapis.com/v1beta/openai", {"reasoning_effort": "medium"}),
        ("https://openrouter.ai/api/v1", {"reasoning": {"max_tokens": 2048}}),
        ("https://api.anthropic.com/v1", {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
    ],
)
def test_thinking_is_worded_for_its_host(backend, fields):
    body = ChatApi(backend).encode(Conversation("m", [], 2048), [])
    assert body == {"model": "m", "messages": []} | fields
