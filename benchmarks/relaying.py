"""Calls the tests' stand-in for a provider directly, and through `run`. Linux only."""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from benchmarks.measure import SHP_TRACE, ours, row, run, settings

CALLS, STREAMS, ROUNDS, EVENTS = 300, 100, 10, 200
_WAITING = 'echo "$ANTHROPIC_BASE_URL"; read -r _; exit 0'
_STAND_IN = f"""
import collections, sys
from tests.support.provider import Provider, Turn
long, slow = Turn(("A few words. " * 20,) * {EVENTS}, pause_sec=0.02), Turn(pause_sec=0.1)
turns = dict(long=long, slow=slow, paced=Turn(pause_sec=0.01))
with Provider(lambda seen: turns.get(seen.headers.get("x-turn")) or Turn()) as provider:
    provider.seen = collections.deque(maxlen=1)
    print(provider.url, *provider.flags, flush=True)
    sys.stdin.read()
"""


def gateway() -> None:
    with (
        _started([sys.executable, "-c", _STAND_IN]) as (_, (direct, *flags)),
        tempfile.TemporaryDirectory(dir=settings.cache) as folder,
    ):
        words = ["run", *flags, "--max-total-usd=1000", f"--events={folder}/run.jsonl", "--"]
        with _started([SHP_TRACE, *words, "sh", "-c", _WAITING]) as (process, (relayed,)):
            _first_byte(direct, relayed)
            if settings.cpu:
                _work_before_first_byte(process.pid, relayed)
            _many_streams(process.pid, relayed)
        _start_up(direct, words)


@contextmanager
def _started(words: list[object]) -> Iterator[tuple[subprocess.Popen[str], list[str]]]:
    """Give a process, which ends with its input, and the words of its first line."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([str(word) for word in words], text=True, **pipes) as process:
        yield process, process.stdout.readline().split()
        process.stdin.close()
        process.wait()


def _request(number: int) -> bytes:
    """Give 50 kB in the shape of a coding agent's: tools, a system prompt and a history."""
    words = "Read the file, and then say what it is for. "
    schema = {"type": "object", "properties": {"path": {"type": "string", "description": words}}}
    tools = [
        {"name": f"t{n}", "description": words * 28, "input_schema": schema} for n in range(20)
    ]
    messages = [
        {"role": role, "content": [{"type": "text", "text": f"{number} {words * 15}"}]}
        for role in ("user", "assistant") * 9 + ("user",)
    ]
    body = {"model": "claude-sonnet-4-6", "max_tokens": 128_000, "stream": True}
    return json.dumps(body | {"system": words * 190, "tools": tools, "messages": messages}).encode()


def _first_byte(*addresses: str) -> None:
    """Take turns between the two, so that both meet the same load."""
    urls = [urlsplit(address) for address in addresses]
    links = [(HTTPConnection(url.netloc), f"{url.path}/v1/messages") for url in urls]

    def timed(link: HTTPConnection, path: str, body: bytes, turn: str = "") -> list[float]:
        started = time.perf_counter()
        link.request("POST", path, body, {"x-turn": turn, "content-type": "application/json"})
        reply, times = link.getresponse(), []
        while reply.read1():
            times.append((time.perf_counter() - started) * 1000)
        if reply.status != 200:
            settings.wrong.append(f"A call got the status {reply.status}.")
        time.sleep(0.005)
        return times

    pairs = [[timed(*link, _request(n))[0] for link in links] for n in range(CALLS)]
    direct, relayed = (statistics.median(each) for each in zip(*pairs, strict=True))
    work, added = f"`run`, first byte, {len(_request(0)) // 1000} kB request", relayed - direct
    row(
        work,
        f"{relayed:.1f} ms",
        f"direct: {direct:.1f} ms",
        f"{added:.1f} ms more",
        "at most 5 ms",
    )
    direct, relayed = (timed(*link, _request(0), "slow") for link in links)
    pieces = f"{len(relayed)} pieces, the first at {relayed[0]:.0f} ms"
    row(
        "`run`, a slow stream",
        pieces,
        f"direct: {len(direct)}, at {direct[0]:.0f} ms",
        "",
        "unbuffered",
    )


def _work_before_first_byte(pid: int, address: str) -> None:
    """On a busy machine, the row above is mostly a wait for a core."""
    url, spent = urlsplit(address), []
    link, its_clock = HTTPConnection(url.netloc), (~pid << 3) | 2  # As clock_getcpuclockid gives.
    for body in map(_request, range(CALLS // 3)):
        started = time.clock_gettime(its_clock)
        link.request("POST", f"{url.path}/v1/messages", body, {"x-turn": "paced"})
        (reply := link.getresponse()).read1()
        spent.append((time.clock_gettime(its_clock) - started) * 1000)
        reply.read()
    row("`run`, its CPU time before the first byte", f"{statistics.median(spent):.1f} ms", "", "")


def _many_streams(pid: int, address: str) -> None:
    async def one(client: httpx2.AsyncClient, number: int) -> None:
        headers = {"x-turn": "long", "x-shp-agent-id": f"a{number}"}
        reply = await client.post(
            f"{address}/v1/messages", content=_request(number), headers=headers
        )
        if reply.text.count("text_delta") != EVENTS:
            settings.wrong.append(f"A stream was not whole: {reply.text[-200:]}")

    async def peak_after_a_round() -> int:
        async with httpx2.AsyncClient(trust_env=False, timeout=120) as client:
            await asyncio.gather(*(one(client, number) for number in range(STREAMS)))
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024

    first, *_, last = (asyncio.run(peak_after_a_round()) for _ in range(ROUNDS))
    work, ratio = f"`run`, {STREAMS} streams at once", f"{last / first:.2f} times the memory"
    row(work, f"{ROUNDS} rounds: {last} MB", f"1 round: {first} MB", ratio, "steady")


def _start_up(address: str, words: list[str]) -> None:
    """The first call loads the price list, so the program makes one."""
    code = (
        "import os, sys, urllib.request as u; u.urlopen(os.environ['ANTHROPIC_BASE_URL']"
        " + '/v1/messages', sys.argv[1].encode()).read()"
    )
    program = [sys.executable, "-Sc", code, _request(0).decode()]
    alone = run(*program, best_of=10, ANTHROPIC_BASE_URL=address)
    under = ours(*words, *program, best_of=10)
    added = f"{under.seconds - alone.seconds:.2f} s more"
    row("`run`, a program of one call", under, f"alone: {alone}", added, "under 1 s")
