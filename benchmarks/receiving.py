"""Sends batches of 512 spans to `receive`, and takes its rate and its memory. Linux only."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, cycle, islice
from pathlib import Path

import grpc
import httpx2

from benchmarks.measure import SHP_TRACE, made, row, settings
from benchmarks.repeats import SAMPLES, otlp
from shp_trace.receive.requests import TRACES, from_json

BATCH, BATCHES = 512, 1000
DIFFERENT = 16  # Batches. They hold more attributes than the receiver remembers.
FRAMEWORKS = ("pydantic-ai", "openai-agents-openinference")
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

Send = Callable[[bytes], object]


def receive() -> None:
    for framework in settings.frameworks or FRAMEWORKS:
        texts = _batches(framework)
        bodies = [from_json(TRACES, text).SerializeToString() for text in texts]
        for protocol in ("HTTP", "gRPC"):
            _measure(framework, protocol, bodies, BATCHES)
        _measure(framework, "JSON", texts, BATCHES // 10)


def _batches(framework: str) -> list[bytes]:
    """Fill requests with a framework's spans, content and all, under ids that differ."""
    size = (SAMPLES / "frameworks" / f"{framework}.json").stat().st_size
    path = made(f"receive-{framework}", lambda new: otlp(new, framework, size * DIFFERENT * 100))
    with path.open("rb") as file:
        groups = (group for line in file for group in json.loads(line)["resourceSpans"])
        first = next(groups)
        spans = (s for group in groups for each in group["scopeSpans"] for s in each["spans"])
        filled = (first | {"scopeSpans": [{"spans": list(islice(spans, BATCH))}]} for _ in count())
        return [json.dumps({"resourceSpans": [one]}).encode() for one in islice(filled, DIFFERENT)]


def _measure(framework: str, protocol: str, bodies: list[bytes], batches: int) -> None:
    tenth, each = max(1, round(batches * settings.scale / 10)), cycle(bodies)
    with _receiver(protocol, tenth * 10 * BATCH) as (pid, send):
        started, peaks = _clock(pid), []
        for _ in range(10):
            for body in islice(each, tenth):
                send(body)
            status = Path(f"/proc/{pid}/status").read_text()
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024)
        rate = tenth * 10 * BATCH / (_clock(pid) - started)
    figures = f"{rate:,.0f} spans/s, {peaks[-1]} MB", f"after a tenth: {peaks[0]} MB"
    ratio = f"{peaks[-1] / peaks[0]:.2f} times the memory"
    target = "" if protocol == "JSON" else "at least 20,000 spans/s"
    row(f"`receive`, {framework}, {protocol}", *figures, ratio, target)


def _clock(pid: int) -> float:
    if not settings.cpu:
        return time.perf_counter()
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _receiver(protocol: str, spans: int) -> Iterator[tuple[int, Send]]:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    words = [SHP_TRACE, "receive", "--port", "0", "--grpc-port", "0", "--to"]
    with (
        tempfile.TemporaryDirectory(dir=settings.cache) as folder,
        subprocess.Popen([*words, folder], **pipes) as process,
    ):
        try:
            found = (m[1] for line in process.stdout if (m := re.search(r"http://(\S+)", line)))
            over_http, over_grpc = islice(found, 2)
            with _grpc(over_grpc) if protocol == "gRPC" else _http(over_http, protocol) as send:
                yield process.pid, send
        finally:
            process.terminate()
        if f"Wrote {spans:,} spans" not in (said := process.communicate()[1]):
            settings.wrong.append(f"`receive` was sent {spans:,} spans: {said}")


@contextmanager
def _http(address: str, protocol: str) -> Iterator[Send]:
    headers = {
        "content-type": "application/json" if protocol == "JSON" else "application/x-protobuf"
    }
    with httpx2.Client(
        base_url=f"http://{address}", headers=headers, trust_env=False, timeout=60
    ) as client:
        yield lambda body: client.post("/v1/traces", content=body).raise_for_status()


@contextmanager
def _grpc(address: str) -> Iterator[Send]:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel.unary_unary(_EXPORT)
