"""Runs `shp-trace run` around a program that only waits, so that a test can make its calls."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal

import httpx2
from click.testing import CliRunner

from shp_trace.cli.main import cli
from tests.support.provider import PRICES

APIS = ("messages", "responses", "chat", "gemini")
PROMPT, KEY = "a private prompt", "sk-a-private-key"
_WAITING = 'env -0 > "$0.part" && mv "$0.part" "$0"; read status < "$1"; exit $status'


def until(is_so, seconds=30):
    give_up = time.monotonic() + seconds
    while not (found := is_so()):
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.005)
    return found


def options(folder, provider):
    """Give the flags that every run has."""
    (folder / "prices.toml").write_text(PRICES)
    return [*provider.flags, f"--prices={folder}/prices.toml", f"--events={folder}/run.jsonl"]


def records(folder, *types):
    # Tests poll this while the run goes on, and may see the start of a line that is being written.
    *lines, _unended = (folder / "run.jsonl").read_bytes().split(b"\n")
    found = (json.loads(line, parse_float=Decimal) for line in lines)
    return [record["data"] for record in found if record["type"] in types]


def request(env, api, stream=False, prompt=PROMPT, model="acme", **fields):
    """Give the address and the body of a call, as a program with this environment makes it."""
    messages = [{"role": "user", "content": prompt}]
    if api == "gemini":
        verb = "streamGenerateContent?alt=sse" if stream else "generateContent"
        url = f"{env['GOOGLE_GEMINI_BASE_URL']}/v1beta/models/{model}:{verb}"
        return url, {"contents": [{"role": "user", "parts": [{"text": prompt}]}]} | fields
    url, body = {
        "messages": (
            "{ANTHROPIC_BASE_URL}/v1/messages",
            {"messages": messages, "max_tokens": 8000},
        ),
        "responses": ("{OPENAI_BASE_URL}/responses", {"input": messages}),
        "chat": ("{OPENAI_BASE_URL}/chat/completions", {"messages": messages}),
    }[api]
    return url.format(**env), {"model": model, "stream": stream} | body | fields


class Running:
    """After its block, `status` is the exit status and `said` is stderr on one line."""

    def __init__(self, env, client):
        self.env, self.client, self.status = env, client, 0

    def post(self, api="messages", *, headers=None, **fields):
        url, body = request(self.env, api, **fields)
        return self.client.post(url, content=json.dumps(body), headers=headers)

    def stream(self, api="messages", *, headers=None, **fields):
        url, body = request(self.env, api, stream=True, **fields)
        return self.client.stream("POST", url, json=body, headers=headers)


@contextmanager
def running(folder, provider, *flags, usd=10):
    told, fifo = folder / "environment", folder / "status"
    os.mkfifo(fifo)
    words = ["run", *options(folder, provider), f"--max-total-usd={usd}", *map(str, flags)]
    words += ["--", "sh", "-c", _WAITING, str(told), str(fifo)]
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(CliRunner().invoke, cli, words, catch_exceptions=False)
        until(lambda: told.exists() or work.done())
        assert told.exists(), work.result().output
        env = dict(line.split("=", 1) for line in told.read_text().split("\0") if line)
        settings = {"trust_env": False, "verify": False, "timeout": 30}
        with httpx2.Client(headers={"x-api-key": KEY}, **settings) as client:
            run = Running(env, client)
            try:
                yield run
            finally:
                fifo.write_text(f"{run.status}\n")
                result = work.result()
    run.status, run.stderr = result.exit_code, result.stderr
    run.said = " ".join(result.stderr.split())
    told.unlink()
    fifo.unlink()
