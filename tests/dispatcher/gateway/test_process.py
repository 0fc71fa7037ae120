"""Signals, the terminal and the exit status, with `run` as a process of its own."""

import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.support.gateway import KEY, PROMPT, options, until
from tests.support.provider import Turn
from tests.support.receivers import http_receiver

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and a pty")

CALL = f"""
import json, os, signal, sys, urllib.request
def call(**headers):
    body = {{"model": "acme", "max_tokens": 5000, "stream": True, "messages": [{PROMPT!r}]}}
    url, headers["x-api-key"] = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {KEY!r}
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
"""


@pytest.fixture
def command(tmp_path, provider):
    ours = [sys.executable, "-m", "shp_trace", "run", *options(tmp_path, provider)]
    return lambda code: [*ours, "--max-total-usd=1", "--", sys.executable, "-Sc", CALL + code]


@contextmanager
def started(words, **more):
    more = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | more
    with subprocess.Popen(words, start_new_session=True, **more) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("whom", "number", "status", "outcome"),
    [
        ("program", "SIGKILL", 137, "failed"),
        ("run", "SIGTERM", 143, "cancelled"),
        ("run", "SIGINT", -2, "cancelled"),
    ],
)
def test_a_signal_in_mid_call_leaves_no_hold(
    command, provider, records, whom, number, status, outcome
):
    provider.script = lambda seen: Turn(stop_after=1)
    code = "signal.signal(2, signal.SIG_DFL); r = call(); print(os.getpid(), flush=True); r.read()"
    with started(command(code)) as process:
        program = int(process.stdout.readline())
        os.kill(program if whom == "program" else process.pid, getattr(signal, number))
        said = process.communicate(timeout=30)[1]
    assert process.returncode == status
    assert "unknown fate" in said and "Traceback" not in said
    assert provider.seen[0].hung_up.wait(10)
    (final,) = records("tree.final")
    assert (final["outcome"], final["unknownUSD"]) == (outcome, records("usage")[0]["unknownUSD"])


def test_if_we_are_killed_each_open_hold_is_unknown_spend(command, provider, records, ask, stream):
    provider.script = lambda seen: Turn(stop_after=1) if len(provider.seen) > 1 else Turn()
    code = "call().read(); open = call(), call(**{'x-shp-agent-id': 'a'}); open[0].read()"
    with started(command(code)) as process:
        until(lambda: len(provider.billed) == 3 and records("usage"))
        process.kill()
    summary, held = ask("summary", *stream), [r["heldUSD"] for r in records("model.request")]
    assert (summary["certainty"], summary["unknown_max_usd"]) == ("at_least", sum(held[1:]))
    assert summary["total_usd"] + summary["unknown_max_usd"] > provider.bill


def test_children_that_are_left_running_can_spend_no_more(command, provider, records):
    provider.script = lambda seen: Turn(stop_after=1)
    code = """
reply = call()
if os.fork(): os._exit(0)
for attempt in (reply.read, call):
    try: attempt()
    except Exception: print("failed")
"""
    with started(command(code)) as process:
        printed, said = process.communicate(timeout=30)
    assert (process.returncode, printed, len(provider.billed)) == (0, "failed\n" * 2, 1)
    assert records("tree.final")[0]["unknownUSD"] > provider.bill
    assert "Traceback" not in said and "ASGI" not in said


def test_an_interactive_program_keeps_its_terminal(command, provider, records):
    import fcntl
    import termios

    code = """
heard = []
for number in (signal.SIGINT, signal.SIGWINCH):
    signal.signal(number, lambda n, _: (heard.append(n), os.write(1, b"heard %d;" % n)))
print("ready", all(map(os.isatty, (0, 1, 2))), os.tcgetpgrp(0) == os.getpgrp(), flush=True)
word = input()
call().read()
print(word.upper(), heard, tuple(os.get_terminal_size()))
sys.exit(3)
"""
    ours, theirs = os.openpty()
    shown = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 4096))
        return text.encode() in shown

    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    take = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # noqa: E731
    with started(command(code), preexec_fn=take, **ends) as process:
        until(lambda: shows("ready True True"))
        os.write(ours, b"\x03")
        until(lambda: shows("heard 2;"))
        termios.tcsetwinsize(ours, (30, 90))
        until(lambda: shows("heard 28;"))
        os.write(ours, b"typed\n")
        assert process.wait(30) == 3
        assert shows("TYPED [2, 28] (90, 30)") and shows("in 1 call.")
    os.close(ours)
    os.close(theirs)
    assert records("tree.final")[0]["totalUSD"] == provider.bill


def test_pipes_pass_through_and_spans_hold_nothing_private(command):
    code = "call(**{'x-shp-agent-id': 'scout'}).read(); print(sys.stdin.read().upper(), end='')"
    with http_receiver() as receiver:
        env = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
        done = subprocess.run(command(code), input="in", env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "IN")
    names = sorted(span.name for span in receiver.spans)
    assert names[:2] == ["chat acme", "invoke_agent scout"] and len(names) == 3
    for private in (KEY, PROMPT, "answer."):
        assert private not in f"{receiver.spans}{done.stderr}"
