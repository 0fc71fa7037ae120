"""The coding agents' own telemetry: spans, log events, and either beside the program's log."""

from decimal import Decimal

import pytest

import shp_trace
from tests.shp_trace.readers.traces import formats
from tests.shp_trace.readers.traces.cases import CALL
from tests.support.agent_logs import PRICES, START, Chat, Rollout, Sessions
from tests.support.streams import new_id, write_json_lines
from tests.support.traces import CHAT, TRACE, request, span
from tests.support.transcripts import Thread

SECOND = 10**9
START_NS = int(START.timestamp()) * SECOND
REQUEST = "req_000000000000000000000001"
CHAT_ID = "aaaaaaaa-0000-4000-8000-00000000000b"


@pytest.fixture
def total(tmp_path):
    (prices := tmp_path / "prices.toml").write_text(PRICES)

    def of(*inputs, keys=("total_usd", "certainty", "calls")):
        with shp_trace.load(*inputs, prices=prices) as run:
            (summary,) = run.summary().to_pylist()
        return tuple(summary[key] for key in keys)

    return of


def timed(spans, start, end):
    times = {"startTimeUnixNano": start, "endTimeUnixNano": end}
    return [each | {k: str(START_NS + v * SECOND) for k, v in times.items()} for each in spans]


def listed(given):
    return span(given)[0]["attributes"]


def record(name, second, **given):
    attributes = listed({"event.name": name, "session.id": CHAT_ID, "duration_ms": 900} | given)
    return {"timeUnixNano": str(START_NS + second * SECOND), "attributes": attributes}


def write(path, scope, spans=(), records=()):
    named = {"scope": {"name": scope}}
    traces, logs = request(list(spans)), formats.logs(list(records))
    traces["resourceSpans"][0]["scopeSpans"][0] |= named
    logs["resourceLogs"][0]["scopeLogs"][0] |= named
    return write_json_lines(path, [traces, logs])


def used(sent, got):
    cost = (sent + 10 * got) / 10**6
    return {"model": "test-model", "input_tokens": sent, "output_tokens": got, "cost_usd": cost}


def claude(path, given, attempts, *events):
    """One request of ten seconds. Each event is a name and its attributes."""
    call = span({"attempt": 1} | given, name="claude_code.llm_request")
    call[0]["events"] = [
        {"name": "gen_ai.request.attempt", "attributes": listed({"attempt": n})} for n in attempts
    ]
    spans = timed(span({}, call, name="claude_code.interaction"), 0, 10)
    ids = {"traceId": TRACE, "spanId": spans[0]["spanId"]}
    records = [record(name, 2 + 2 * n, **said) | ids for n, (name, said) in enumerate(events)]
    return write(path / "otlp.jsonl", "com.anthropic.claude_code", spans, records)


BROKEN = "api_request", used(500, 50) | {"request_status": "failed"}
ANSWERED = "api_request", used(1000, 100) | {"request_id": REQUEST}
SUMMED = used(1500, 150) | {"request_id": REQUEST}
THRICE = used(2000, 200) | {"request_id": REQUEST}
RETRIED = ANSWERED[1] | {"attempt": 2}
BOTH = Decimal("0.003")


def error(status):
    return "api_error", {"model": "test-model", "status_code": status}


ATTEMPTS = {
    "one attempt": ((ANSWERED[1], [1], ANSWERED), (CALL, "exact", 1)),
    "a broken one, in the span's sum alone": ((SUMMED, [1, 2]), (BOTH, "exact", 1)),
    "and in an event": ((SUMMED, [1, 2], BROKEN, ANSWERED), (BOTH, "exact", 2)),
    "two broken ones": ((THRICE, [1, 2, 3], BROKEN, BROKEN, ANSWERED), (2 * CALL, "exact", 3)),
    "one's event is lost": ((THRICE, [1, 2, 3], BROKEN, ANSWERED), (2 * CALL, "exact", 1)),
    "the answer's event is lost": ((SUMMED, [1, 2], BROKEN), (BOTH, "exact", 1)),
    "a span that has the last alone": ((ANSWERED[1], [1, 2], BROKEN, ANSWERED), (BOTH, "exact", 2)),
    "all break off": (
        (used(1000, 100), [1, 2, 1], BROKEN, BROKEN, error(0)),
        (CALL, "at_least", 3),
    ),
    "an error and a retry": ((RETRIED, [1, 2]), (CALL, "at_least", 2)),
    "an error and a retry with no stream": ((ANSWERED[1], [1, 1]), (CALL, "at_least", 2)),
    "the events lack one": ((SUMMED, [1, 2, 3], BROKEN, ANSWERED), (BOTH, "at_least", 3)),
    "it was turned away": ((RETRIED, [1, 2], error(529), ANSWERED), (CALL, "exact", 1)),
    "it timed out": ((RETRIED, [1, 2], error(524), ANSWERED), (CALL, "at_least", 2)),
}


@pytest.mark.parametrize("name", ATTEMPTS)
def test_each_attempt_of_claude_code_counts_once_or_is_doubted(total, tmp_path, name):
    given, right = ATTEMPTS[name]
    assert total(claude(tmp_path, *given)) == right


@pytest.mark.parametrize("name", ["and in an event", "an error and a retry"])
def test_a_transcript_of_the_answer_hides_no_attempt(total, tmp_path, name):
    given, right = ATTEMPTS[name]
    main = Thread().says("m1", model="test-model")
    main.lines[-1]["requestId"] = REQUEST
    assert total(claude(tmp_path, *given), main.write(tmp_path / "logs")) == right


def gemini(folder):
    """Two calls whose answers are as long, after thoughts that are not."""
    chat, spans, records = Chat(CHAT_ID), [], []
    for second, thoughts in ((3, 20), (4, 0)):
        chat.call(1000, 100, cached=500, thoughts=thoughts)
        call = span(CHAT | {"gen_ai.operation.name": "llm_call"}, name="llm_call")
        spans += timed([call[0] | {"traceId": new_id() * 2}], second - 1, second)
        counts = {"input": 1000, "output": 100, "cached_content": 500, "thoughts": thoughts}
        said = {f"{name}_token_count": count for name, count in counts.items()}
        records.append(record("gemini_cli.api_response", second, model="test-model", **said))
        records.append(record("gen_ai.client.inference.operation.details", second, **CHAT))
    return {
        "spans": write(folder / "spans.jsonl", "gemini-cli", spans),
        "events": write(folder / "events.jsonl", "gemini-cli", records=records),
        "chats": chat.write(folder),
    }


GEMINI = Decimal("0.0033"), "exact", 2


@pytest.mark.parametrize(
    "parts", ["events", "spans events", "spans chats", "events chats", "spans events chats"]
)
def test_gemini_clis_calls_count_once_with_their_cache_and_thoughts(total, tmp_path, parts):
    assert total(*map(gemini(tmp_path).get, parts.split())) == GEMINI


@pytest.mark.parametrize("words", [["ingest", "--store"], ["archive", "--to"]])
def test_its_spans_are_an_estimate_until_the_chats_come(total, run, tmp_path, words):
    paths, kept = gemini(tmp_path), tmp_path / "kept"
    prices = ["--prices", tmp_path / "prices.toml"] if "ingest" in words else []
    for part, right in {"spans": (2 * CALL, "estimate", 2), "chats": GEMINI}.items():
        run(*words, kept, paths[part], *prices)
        assert total(kept) == right


@pytest.mark.parametrize(("status", "way"), [(429, "exact"), (504, "at_least")])
def test_its_failed_call_is_judged_by_its_status(total, tmp_path, status, way):
    failed = [record("gemini_cli.api_error", 9, model="test-model", status_code=status)]
    paths = gemini(tmp_path)["events"], write(tmp_path / "more.jsonl", "gemini-cli", (), failed)
    assert total(*paths, keys=("total_usd", "certainty")) == (GEMINI[0], way)


def opencode(folder):
    sessions = Sessions(folder / "opencode.db")
    sessions.call(sessions.session("ses_1"), 1000, 100)
    return sessions.close()


LOGS = {
    "opencode": opencode,
    "codex": lambda folder: Rollout().turn().call(1000, 100).end().write(folder),
    "gemini": lambda folder: Chat(CHAT_ID).call(1000, 100).write(folder),
}


@pytest.mark.parametrize("name", LOGS)
def test_spans_whose_scope_is_named_as_a_log_is_count_once_beside_it(total, tmp_path, name):
    spans = write(tmp_path / "spans.jsonl", name, timed(span(CHAT), 2, 3))
    assert total(spans, LOGS[name](tmp_path)) == (CALL, "exact", 1)
