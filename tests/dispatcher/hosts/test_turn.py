import json
import signal
import subprocess
import threading
from decimal import Decimal

import pytest

from dispatcher.models import transport
from tests.support.agents import records
from tests.support.model_server import LoopbackServer, Response, completion, scripted, tool_call
from tests.support.otlp import total
from tests.support.receivers import dead_endpoint, http_receiver

CALL = Decimal("0.0002")


def told(server):
    """The tool results in the last request."""
    return [m["content"] for m in server.received[-1].body["messages"] if m["role"] == "tool"]


def test_a_child_may_read_its_folder_and_what_else_is_allowed(ask, words, events, tmp_path):
    (tmp_path / "a.txt").write_text("alpha")
    (tmp_path / ".env").write_text("hidden")
    calls = [
        tool_call("read_file", {"path": "a.txt"}),
        tool_call("run_command", {"command": "echo beta"}),
        tool_call("read_file", {"path": ".env"}),
        tool_call("run_command", {"command": "echo x; cat .env"}),
        tool_call("write_file", {"path": "b.txt", "content": "x"}),
    ]
    with scripted(completion(None, *calls), completion("Done.")) as server:
        result = ask(*words(server, "--allow", "Shell(echo)", "--deny", "Read(.env)"))
    assert (result["answer"], result["evidence"]["cost_usd"]) == ("Done.", 2 * CALL)
    assert "alpha" in told(server)[0]
    assert "beta" in told(server)[1]
    assert ["denied" in text for text in told(server)] == [False, False, True, True, True]
    assert [row["code"] for row in ask("refusals", events)] == [
        "policy_deny",
        "shell_operator",
        "not_granted",
    ]
    assert "alpha" not in json.dumps(result, default=str) + events.read_text()


def test_the_key_goes_to_the_backend_alone_and_secrets_never_do(
    run, words, events, monkeypatch, tmp_path
):
    token = "ghp_" + "a" * 36
    (tmp_path / "a.txt").write_text(token)
    replies = completion(None, tool_call("read_file", {"path": "a.txt"})), completion("Done.")
    with scripted(completion("Hello."), *replies) as server:
        run(*words(server))
        monkeypatch.setenv("OPENAI_API_KEY", "sk-for-this-test")
        run(*words(server, "--include-content", prompt=f"Use {token}"))
    keys = [each.headers["Authorization"] for each in server.received]
    assert keys == [None, *["Bearer sk-for-this-test"] * 2]
    sent_and_kept = json.dumps([each.body for each in server.received]) + events.read_text()
    assert token not in sent_and_kept
    assert "sk-for-this-test" not in sent_and_kept


@pytest.mark.parametrize(
    ("replies", "outcome", "calls", "unknown"),
    [
        ([Response({}, 429, {"Retry-After": 0}), completion("Done.")], "completed", 1, 0),
        ([Response({}, 500)] * 3, "failed", 0, 3),
        ([Response({}, 401)], "failed", 0, 0),
        ([Response({}, 504), completion("Done.")], "completed", 1, 1),
        ([Response(status=None), completion("Done.")], "completed", 1, 1),
        ([completion("Done.", tokens=None)], "completed", 0, 1),
        ([Response(b"<html>")], "failed", 0, 1),
        (
            [completion(None, tool_call("read_file", "{oops")), completion("Done.")],
            "completed",
            2,
            0,
        ),
        (
            [completion(None, tool_call("nope", {}), {"id": 1}), completion("Done.")],
            "completed",
            2,
            0,
        ),
        ([completion("Half", finish_reason="length")], "exhausted", 1, 0),
    ],
    ids="429 500 401 504 dropped no-usage not-json bad-arguments bad-calls cut-short".split(),
)
def test_each_fault_ends_in_its_outcome_with_no_hold_left_open(
    ask, words, events, replies, outcome, calls, unknown
):
    with scripted(*replies) as server:
        result = ask(*words(server), status=int(outcome != "completed"))
    assert result["outcome"] == outcome
    assert len(records(events, "model.request")) == len(records(events, "usage")) == len(replies)
    summary = ask("summary", events)
    assert (summary["total_usd"], summary["unknown_calls"]) == (calls * CALL, unknown)
    assert summary["unknown_max_usd"] == result["budget"]["tree_unknown_usd"]
    assert not [row for row in ask("audit", events) if row["severity"] == "violation"]


def test_a_time_out_is_unknown_spend_and_a_refused_connection_is_free(ask, words, monkeypatch):
    monkeypatch.setattr(transport, "REQUEST_SEC", 0.05)
    release = threading.Event()
    with LoopbackServer(lambda _: release.wait(60) and {}) as server:
        timed_out = ask(*words(server), status=1)
        release.set()
    assert (timed_out["code"], timed_out["evidence"]["unknown_usd"] > 0) == ("model_error", True)
    with dead_endpoint() as server.url:
        refused = ask(*words(server), status=1)
    assert (refused["code"], refused["evidence"]["unknown_usd"]) == ("model_error", 0)


def test_a_greedy_tree_uses_its_budget_and_never_passes_it(ask, run, words, events, prices):
    lock, overlap = threading.Lock(), threading.Barrier(4)
    books = {"bill": Decimal(0), "overlapped": False}

    def respond(received):
        body = received.body
        tokens = (
            len(json.dumps(body)) // 4,
            body.get("max_tokens") or body["max_completion_tokens"],
        )
        with lock:
            books["bill"] += Decimal(tokens[0] + 10 * tokens[1]) / 10**6
        if 1 < len(server.received) <= 5 and not books["overlapped"]:
            overlap.wait(60)  # Four children are in flight at once, or this fails.
            books["overlapped"] = True
        more = {"prompt": "More.", "allow_delegation": True, "context_mode": "fresh"}
        return completion(None, *(tool_call("invoke_agent", more) for _ in range(4)), tokens=tokens)

    limits = {
        "total-usd": 2,
        "concurrency": 16,
        "depth": 4,
        "fan-out": 16,
        "total-iterations": 9999,
    }
    flags = [word for name, value in limits.items() for word in (f"--max-{name}", value)]
    with LoopbackServer(respond) as server:
        result = ask(*words(server, "--allow-delegation", *flags), status=1)
    assert (result["outcome"], books["overlapped"]) == ("exhausted", True)
    assert Decimal("1.60") <= books["bill"] <= 2
    assert ask("summary", events)["total_usd"] == books["bill"]
    run("audit", events, "--prices", prices, "--strict")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_lets_the_request_settle_and_writes_the_final_records(command, events, number):
    def interrupt(_):
        process.send_signal(number)
        return completion(None, tool_call("list_directory", {"path": "."}))

    with LoopbackServer(interrupt) as server:
        process = subprocess.Popen(command(server), stderr=subprocess.PIPE, text=True)
        assert "helper cancelled" in process.communicate(timeout=120)[1]
    assert process.returncode == 1
    final = records(events)[-1]["data"]
    assert (final["outcome"], final["totalUSD"]) == ("cancelled", len(server.received) * CALL)


def test_live_spans_are_flushed_and_a_dead_backend_fails_no_child(run, words, monkeypatch):
    monkeypatch.setattr("shp_trace.export.sender.FIRST_BACKOFF_SEC", 0.001)
    with scripted(*[completion("Done.")] * 2) as server:
        with http_receiver() as receiver:
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
            run(*words(server))
        assert (len(receiver.spans), total(receiver.spans, "shp.cost.usd")) == (3, float(CALL))
        with dead_endpoint() as url:
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
            result = run(*words(server))
    assert result.stdout == "Done.\n"
    assert "3 spans did not arrive" in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--allow", "git diff"], "Kind("),
        (["--max-total-usd", "0,10"], "max_total_usd must be a number"),
        (["--task-id", "t"], "needs --state"),
        (["--label", "team"], "NAME=VALUE"),
        (["--traceparent", "nope"], "traceparent"),
    ],
)
def test_wrong_usage_is_named_before_any_request(run, words, flags, cause):
    with scripted() as server:
        assert cause in run(*words(server, *flags), status=2).stderr
    assert server.received == []
