import socket
import urllib.error
from types import SimpleNamespace

import httpx2
import pytest

from dispatcher.models.receipts import read_failure, read_reply, read_status

ANTHROPIC = {"input_tokens": 70, "cache_read_input_tokens": 30, "output_tokens": 5}
GEMINI = {"promptTokenCount": 100, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}


@pytest.mark.parametrize(
    "reply",
    [
        {"usage": {"prompt_tokens": 100, "completion_tokens": 5}},
        {"prompt_tokens": 100, "completion_tokens": 5},
        {"usage": {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {}}},
        {"type": "message", "usage": ANTHROPIC},
        SimpleNamespace(usage=SimpleNamespace(**ANTHROPIC)),
        {"usageMetadata": GEMINI},
    ],
)
def test_each_providers_reply_gives_the_whole_counts(reply):
    receipt = read_reply(reply, None)
    assert (receipt.usage.input_tokens, receipt.usage.output_tokens) == (100, 5)
    assert not receipt.free


@pytest.mark.parametrize("reply", [{}, "text", [], {"usage": {"prompt_tokens": "many"}}])
def test_a_reply_without_usable_counts_proves_nothing(reply):
    receipt = read_reply(reply, None)
    assert (receipt.usage, receipt.free, receipt.stated_nano) == (None, False, None)


@pytest.mark.parametrize(
    "more",
    [
        {"usage": {"prompt_tokens": 5}},
        {"usage": {"cost": 0.1}},
        {"usage": {"prompt_tokens": -1}},
        {"choices": [{"message": {"content": "Half"}}]},
    ],
)
def test_an_error_beside_signs_of_work_is_not_free(more):
    error = {"error": {"code": 429}}
    assert read_reply(error, None).free
    assert not read_reply(error | more, None).free


def test_a_body_can_prove_or_disprove_that_no_model_worked():
    assert read_status(503, "The model is overloaded.").free
    assert not read_status(503, "upstream connect error or disconnect").free
    assert not read_status(500, "overloaded").free
    assert not read_status(400, '{"error": {"code": "content_filter"}}').free


def caused_by(cause):
    error = RuntimeError()
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "free"),
    [
        (caused_by(httpx2.ConnectError("")), True),
        (urllib.error.URLError(socket.gaierror()), True),
        (ConnectionRefusedError(), True),
        (urllib.error.HTTPError("", 429, "", {}, None), True),
        (urllib.error.HTTPError("", 524, "", {}, None), False),
        (caused_by(httpx2.ReadTimeout("")), False),
        (ConnectionResetError(), False),
        (KeyError(), False),
    ],
)
def test_a_failure_is_free_only_if_the_request_never_reached_a_model(error, free):
    assert read_failure(error).free == free
