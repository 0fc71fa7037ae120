"""However a call ends, its hold ends, and the record covers the bill."""

import socket
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from dispatcher.hosts.gateway import door, replies
from tests.support.gateway import APIS, PROMPT, request, until
from tests.support.provider import Turn

each_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture
def booked(records, provider):
    """Check that each hold has ended and that the bill is covered, and give the usage records."""

    def usages():
        found, (final,) = records("usage"), records("tree.final")
        assert len(found) == len(records("model.request"))
        assert final["totalUSD"] <= provider.bill <= final["totalUSD"] + final["unknownUSD"]
        return found

    return usages


@pytest.mark.parametrize(("status", "is_free"), [(401, True), (429, True), (500, False)])
def test_an_error_passes_as_it_is(gateway, provider, booked, stream, status, is_free):
    provider.script = lambda seen: Turn(status=status, error=PROMPT, headers={"retry-after": "3"})
    with gateway() as program:
        reply = program.post(stream=True)
    assert (reply.status_code, reply.headers["retry-after"]) == (status, "3")
    assert reply.json() == {"error": {"message": PROMPT}}
    (usage,) = booked()
    assert (usage["statusCode"], "unknownUSD" not in usage) == (status, is_free)
    assert PROMPT not in stream[0].read_text() + program.stderr
    assert program.status == 0


def test_an_upstream_that_is_down_costs_nothing(gateway, booked):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with gateway(f"--upstream=anthropic=http://127.0.0.1:{silent.getsockname()[1]}") as program:
            assert program.post().status_code == 502
    assert booked()[0]["costUSD"] == 0
    assert "The upstream for anthropic failed: ConnectError." in program.said


def test_a_redirect_is_neither_followed_nor_passed_on(gateway, provider, booked):
    provider.script = lambda seen: Turn(status=307, headers={"location": f"{provider.url}/else"})
    with gateway() as program:
        reply = program.post()
    assert (reply.status_code, "location" in reply.headers, len(provider.seen)) == (502, False, 1)
    assert booked()[0]["costUSD"] == 0


@each_api
def test_a_stream_that_breaks_before_its_usage(gateway, provider, booked, records, api):
    provider.script = lambda seen: Turn(stop_after=1, breaks=True)
    with gateway() as program, pytest.raises(httpx2.RemoteProtocolError):
        program.post(api, stream=True)
    assert booked()[0]["unknownUSD"] == records("model.request")[0]["heldUSD"]
    assert "more of unknown fate" in program.said


def test_a_stall_is_ended(gateway, provider, booked):
    provider.script = lambda seen: Turn(stop_after=1)
    with gateway("--max-silence-sec=0.5") as program:
        assert program.post().status_code == 504
        with pytest.raises(httpx2.RemoteProtocolError):
            program.post(stream=True)
        until(lambda: all(seen.hung_up.is_set() for seen in provider.seen))
    assert [usage["errorCode"] for usage in booked()] == ["timeout"] * 2


@each_api
def test_a_hang_up_ends_the_upstream_request(gateway, provider, booked, api):
    provider.script = lambda seen: Turn(stop_after=1)
    with gateway() as program:
        with program.stream(api) as reply:
            next(reply.iter_raw())
        assert provider.seen[0].hung_up.wait(10)
    (usage,) = booked()
    assert (usage["errorCode"], "unknownUSD" in usage) == ("hung_up", True)


def test_a_hang_up_after_the_usage_is_booked_exactly(gateway, provider, booked):
    provider.script = lambda seen: Turn(stop_after=6)
    with gateway() as program, program.stream() as reply:
        assert any("message_delta" in line for line in reply.iter_lines())
    (usage,) = booked()
    assert (usage["costUSD"], "errorCode" in usage) == (provider.bill, False)


def test_a_hang_up_while_waiting_for_money_sends_nothing(gateway, provider, booked, records):
    turn = Turn(stop_after=0)
    provider.script = lambda seen: turn
    with gateway(usd="0.2") as program, ThreadPoolExecutor(1) as pool:
        first = pool.submit(program.post)
        until(lambda: provider.seen)
        url, body = request(program.env, "messages")
        with pytest.raises(httpx2.ReadTimeout):
            program.client.post(url, json=body, timeout=0.3)
        program.client.get(
            f"{program.env['OPENAI_BASE_URL']}/models"
        )  # The hang-up is seen by now.
        turn.resume.set()
        assert first.result().is_success and program.post().is_success
    assert len(booked()) == len(provider.billed) == 2


def test_calls_stop_when_the_stream_cannot_be_written(gateway, provider, records, tmp_path):
    with gateway() as program:
        assert program.post().is_success
        until(lambda: records("usage"))
        (tmp_path / "run.jsonl").unlink()
        (tmp_path / "run.jsonl").mkdir()
        assert all("Cannot write the stream" in program.post().text for _ in range(2))
    assert (program.status, len(provider.seen)) == (1, 1)
    assert "in 1 call." in program.said and "The record is not whole." in program.said


def test_sizes_past_the_limits_are_refused(gateway, provider, booked, monkeypatch):
    monkeypatch.setattr(door, "MAX_REQUEST_BYTES", 10_000)
    monkeypatch.setattr(replies, "MAX_REPLY_BYTES", 1000)
    provider.script = lambda seen: Turn(("long" * 1000,))
    with gateway() as program:
        assert "A request may hold" in program.post(prompt="a" * 10_000).text
        url = request(program.env, "chat")[0]
        assert "cannot be metered" in program.client.post(url, content="[" * 9000).text
        with pytest.raises(httpx2.RemoteProtocolError):
            program.post()
    assert len(booked()) == 1
