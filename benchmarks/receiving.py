"""Sends batches of 512 spans to `receive`, and takes its rate and its memory. Linux only."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import grpc
import httpx2

from benchmarks.measure import SHP_TRACE, row, settings
from benchmarks.repeats import SAMPLES
from shp_trace.receive.requests import TRACES, from_json

BATCH, BATCHES = 512, 1000
FRAMEWORKS = ("pydantic-ai", "openai-agents-openinference")
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

Send = Callable[[bytes], object]


def receive() -> None:
    for framework in settings.frameworks or FRAMEWORKS:
        body = _batch(framework)
        for protocol in ("HTTP", "gRPC"):
            _measure(f"`receive`, {framework}, {protocol}", protocol, body)


def _batch(framework: str) -> bytes:
    """Fill one request with a framework's spans, content and all."""
    message = from_json(TRACES, (SAMPLES / "frameworks" / f"{framework}.json").read_bytes())
    spans = [s for group in message.resource_spans for each in group.scope_spans for s in each.spans]
    batch = type(message)()
    group = batch.resource_spans.add(resource=message.resource_spans[0].resource)
    group.scope_spans.add(spans=islice(cycle(spans), BATCH))
    for number, span in enumerate(group.scope_spans[0].spans, 1):
        span.span_id = number.to_bytes(8)
    return batch.SerializeToString()


def _measure(work: str, protocol: str, body: bytes) -> None:
    tenth = max(1, round(BATCHES * settings.scale / 10))
    with _receiver(protocol, tenth * 10 * BATCH) as (pid, send):
        started, peaks = _clock(pid), []
        for _ in range(10):
            for _ in range(tenth):
                send(body)
            status = Path(f"/proc/{pid}/status").read_text()
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024)
        rate = tenth * 10 * BATCH / (_clock(pid) - started)
    figures = f"{rate:,.0f} spans/s, {peaks[-1]} MB", f"after a tenth: {peaks[0]} MB"
    row(work, *figures, f"{peaks[-1] / peaks[0]:.2f} times the memory", "at least 20,000 spans/s")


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
            with _http(over_http) if protocol == "HTTP" else _grpc(over_grpc) as send:
                yield process.pid, send
        finally:
            process.terminate()
        if f"Wrote {spans:,} spans" not in (said := process.communicate()[1]):
            settings.wrong.append(f"`receive` was sent {spans:,} spans: {said}")


@contextmanager
def _http(address: str) -> Iterator[Send]:
    headers = {"content-type": "application/x-protobuf"}
    with httpx2.Client(base_url=f"http://{address}", headers=headers, trust_env=False) as client:
        yield lambda body: client.post("/v1/traces", content=body).raise_for_status()


@contextmanager
def _grpc(address: str) -> Iterator[Send]:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel.unary_unary(_EXPORT)
