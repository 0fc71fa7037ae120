import asyncio
import threading
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from shp_trace.receive.server import Settings, receiving

PROTOBUF = {"content-type": "application/x-protobuf"}
JSON = {"content-type": "application/json"}


class Running:
    def __init__(self, receiver, folder, told, client):
        self.http_url, self.grpc_url = receiver.http_url, receiver.grpc_url
        self.folder, self.told, self.client = folder, told, client

    def post(self, body, headers=PROTOBUF, signal="traces"):
        return self.client.post(f"{self.http_url}/v1/{signal}", content=body, headers=headers)


@contextmanager
def running(folder, tell=None, **settings):
    loop, told = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    context = receiving(Settings(folder, **settings), tell or told.append)

    def wait(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result(60)

    try:
        receiver = wait(context.__aenter__())
        try:
            with httpx2.Client(trust_env=False, timeout=60) as client:
                yield Running(receiver, folder, told, client)
        finally:
            wait(context.__aexit__(None, None, None))
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(running(tmp_path / "received", **settings))


def calls(first, count=1):
    """A request with so many model calls of 100 input tokens."""
    message = TracesData()
    spans = message.resource_spans.add().scope_spans.add().spans
    for number in range(first, first + count):
        span = spans.add(trace_id=b"t" * 16, span_id=number.to_bytes(8), name="chat")
        span.start_time_unix_nano = 1_790_000_000 * 10**9 + number * 10**9
        span.end_time_unix_nano = span.start_time_unix_nano + 1000
        span.attributes.add(key="gen_ai.operation.name").value.string_value = "chat"
        span.attributes.add(key="gen_ai.request.model").value.string_value = "gpt-5"
        span.attributes.add(key="gen_ai.usage.input_tokens").value.int_value = 100
        span.attributes.add(key="gen_ai.usage.output_tokens").value.int_value = 10
    return message.SerializeToString()


def written(folder, signal="traces"):
    """Give each span or log record on disk. A torn request fails the test."""
    for path in sorted(folder.glob(f"{signal}-*")):
        left = path.read_bytes()
        while left:
            end = 4 + int.from_bytes(left[:4])
            assert end <= len(left)
            if signal == "traces":
                for group in TracesData.FromString(left[4:end]).resource_spans:
                    yield from (span for each in group.scope_spans for span in each.spans)
            else:
                for group in LogsData.FromString(left[4:end]).resource_logs:
                    yield from (log for each in group.scope_logs for log in each.log_records)
            left = left[end:]


def numbers(folder):
    return [int.from_bytes(span.span_id) for span in written(folder)]
