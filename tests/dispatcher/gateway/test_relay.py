"""What passes through the gateway, and what it books for that."""

import json

import pytest

from tests.support.gateway import APIS, KEY, PROMPT
from tests.support.provider import Turn

each_api = pytest.mark.parametrize("api", APIS)


def test_the_total_is_the_bill_in_every_format(gateway, provider, records, ask, run, stream):
    with gateway() as program:
        for api in APIS:
            for streamed in (False, True):
                assert "answer." in program.post(api, stream=streamed).text
    assert program.status == 0
    summary = ask("summary", *stream)
    assert (summary["total_usd"], summary["certainty"]) == (provider.bill, "exact")
    assert "of $10.00 in 8 calls." in program.said
    assert [r["requestId"] for r in records("usage")] == [f"req_{n:024}" for n in range(1, 9)]
    assert len({r["responseId"] for r in records("usage")}) == 8
    run("audit", *stream)
    secret = program.env["ANTHROPIC_BASE_URL"].split("/")[3]
    for private in (KEY, PROMPT, "answer.", secret):
        assert private not in stream[0].read_text() + program.stderr


@each_api
def test_a_stream_comes_unchanged_and_before_its_end(gateway, provider, api):
    turn = Turn(stop_after=1, headers={"x-new": "yes"})
    provider.script = lambda seen: turn
    asked = {"stream_options": {"include_usage": True}} if api == "chat" else {}
    with gateway() as program, program.stream(api, **asked) as reply:
        chunks = reply.iter_raw()
        first = next(chunks)
        assert first == provider.seen[0].sent
        turn.resume.set()
        assert first + b"".join(chunks) == provider.seen[0].sent
    assert reply.headers["x-new"] == "yes"


def test_a_request_within_its_cap_goes_on_byte_for_byte(gateway, provider):
    raw = b'{ "model":"acme", "max_tokens": 50,\n"messages": [], "new": {"a": 1.10} }'
    with gateway() as program:
        url = f"{program.env['ANTHROPIC_BASE_URL']}/v1/messages?beta=true"
        program.client.post(url, content=raw, headers={"x-new": "1", "x-shp-agent-id": "a"})
    (seen,) = provider.seen
    assert (seen.raw, seen.path) == (raw, "/v1/messages?beta=true")
    assert (seen.headers["x-new"], seen.headers["x-api-key"]) == ("1", KEY)
    assert "x-shp-agent-id" not in seen.headers


def test_the_output_cap_is_added_or_lowered_and_the_rest_stays(gateway, provider):
    with gateway() as program:
        for api in APIS[1:]:
            program.post(api)
        program.post(max_tokens=128_000, prompt="é \ud83d", new=[None])
    assert [seen.cap for seen in provider.seen] == [32_000] * 4
    assert provider.seen[3].body["messages"][0]["content"] == "é \ud83d"
    assert provider.seen[3].body["new"] == [None]


def test_usage_that_only_we_asked_for_is_kept_from_the_program(gateway, provider, records):
    with gateway() as program:
        *events, done, _ = program.post("chat", stream=True).text.split("\n\n")
    assert done == "data: [DONE]"
    assert [len(json.loads(event[6:])["choices"]) for event in events] == [1, 1, 1]
    assert records("usage")[0]["costUSD"] == provider.bill


def test_gemini_can_stream_a_list(gateway, provider, records):
    with gateway() as program:
        url = f"{program.env['GOOGLE_GEMINI_BASE_URL']}/v1beta/models/acme:streamGenerateContent"
        assert len(program.client.post(url, json={"contents": []}).json()) == 2
    assert records("usage")[0]["costUSD"] == provider.bill


def test_free_paths_pass_and_others_are_refused(gateway, provider, records):
    with gateway() as program:
        anthropic, openai = program.env["ANTHROPIC_BASE_URL"], program.env["OPENAI_BASE_URL"]
        assert program.client.get(f"{openai}/models").json() == {"data": []}
        assert program.client.post(f"{anthropic}/v1/messages/count_tokens", json={}).is_success
        for url in (f"{openai}/images/generations", f"{anthropic}/v1/messages/batches"):
            assert "cannot be metered" in program.client.post(url, json={}).text
        assert "cannot be metered" in program.client.post(f"{openai}/responses", content="[").text
        assert "names no model" in program.client.post(f"{openai}/responses", json={}).text
        upgrade = {"upgrade": "websocket", "connection": "upgrade"}
        assert program.client.get(f"{openai}/responses", headers=upgrade).status_code == 426
    assert [seen.path for seen in provider.seen] == ["/v1/models", "/v1/messages/count_tokens"]
    assert (program.status, records("model.request")) == (1, [])


def test_only_the_program_may_call(gateway, provider):
    with gateway() as program:
        address = program.env["OPENAI_BASE_URL"]
        secret = address.split("/")[3]
        for url in (address.replace(secret, "0" * 32), address.replace(f"/{secret}", "")):
            assert program.client.get(f"{url}/models").status_code == 403
        assert program.post(headers={"origin": "http://localhost"}).status_code == 403
        assert program.client.get(f"{address}/%2e%2e/models").status_code == 404
    assert not provider.seen


def test_withheld_keys_reach_their_own_upstream_alone(gateway, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "real-openai")
    monkeypatch.setenv("GEMINI_API_KEY", "real-gemini")
    with gateway("--withhold-keys") as program:
        assert "real-" not in str(program.env.values())
        bearer = {"authorization": f"Bearer {program.env['OPENAI_API_KEY']}"}
        program.post("chat", headers=bearer)
        program.post("messages", headers=bearer)
        models = f"{program.env['GOOGLE_GEMINI_BASE_URL']}/v1beta/models"
        program.client.get(models, params={"key": program.env["GEMINI_API_KEY"]})
    assert provider.seen[0].headers["authorization"] == "Bearer real-openai"
    assert provider.seen[1].headers["authorization"] == bearer["authorization"]
    assert provider.seen[2].path == "/v1beta/models?key=real-gemini"


def test_a_run_with_no_call_warns(gateway):
    with gateway() as program:
        program.status = 7
    assert program.status == 7
    assert "no model call came through" in program.said


def test_a_call_names_claude_codes_conversation(gateway, provider, records):
    with gateway() as program:
        program.post(headers={"x-claude-code-session-id": "talk-1"})
        program.post()
    assert [r.get("conversationId") for r in records("usage")] == ["talk-1", None]
