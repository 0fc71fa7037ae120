import gzip
import json
import zlib

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from shp_trace.receive import requests
from shp_trace.receive.spool import Spool
from tests.shp_trace.receive.conftest import JSON, PROTOBUF, calls, numbers, written

TOKEN = "a-token-for-this-test"


def grpc_status(receiver, body, **options):
    method = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
    address = receiver.grpc_url.removeprefix("http://")
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            channel.unary_unary(method)(body, timeout=60, **options)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def test_the_real_exporters_are_read_while_it_runs(start, ask, monkeypatch):
    receiver = start(token=TOKEN)
    for name, value in {
        "no_proxy": "127.0.0.1",
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.http_url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{TOKEN}",
    }.items():
        monkeypatch.setenv(name, value)
    usage = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
    for exporter in (
        http_traces.OTLPSpanExporter(),
        http_traces.OTLPSpanExporter(compression=Compression.Gzip),
        grpc_traces.OTLPSpanExporter(receiver.grpc_url),
        grpc_traces.OTLPSpanExporter(receiver.grpc_url, compression=grpc.Compression.Gzip),
    ):
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", **usage}
        provider.get_tracer("test").start_span("chat", attributes=call).end()
        provider.shutdown()
    assert ask("summary", receiver.folder)["input_tokens"] == 400
    for exporter in (http_logs.OTLPLogExporter(), grpc_logs.OTLPLogExporter(receiver.grpc_url)):
        provider = LoggerProvider()
        provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
        provider.get_logger("test").emit(body="claude_code.user_prompt")
        provider.shutdown()
    bodies = [record.body.string_value for record in written(receiver.folder, "logs")]
    assert bodies == ["claude_code.user_prompt"] * 2


def test_json_keeps_its_ids_and_survives_half_an_emoji(start):
    receiver = start()
    span = {"traceId": "AB" * 16, "spanId": "00000000000000ff", "name": "cut \ud83d", "new": 1}
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    headers = {"content-type": "Application/JSON; charset=utf-8", "content-encoding": "deflate"}
    reply = receiver.post(zlib.compress(body), headers)
    assert (reply.status_code, reply.json()) == (200, {})
    (kept,) = written(receiver.folder)
    assert (kept.trace_id, kept.span_id[-1], kept.name) == (b"\xab" * 16, 255, "cut ?")


def test_bad_requests_are_refused_in_their_own_encoding(start):
    receiver, packed = start(), PROTOBUF | {"content-encoding": "gzip"}
    for status, body, headers in [
        (400, calls(1)[:-3], PROTOBUF),
        (400, calls(1).replace(b"gpt-5", b"gpt-\xff"), PROTOBUF),
        (400, gzip.compress(calls(1))[:-3], packed),
        (400, zlib.compress(calls(1))[:-3], PROTOBUF | {"content-encoding": "deflate"}),
        *((400, text, JSON) for text in (b"{", b"[]", b"\xff", b"[" * 10**5)),
        (400, b'{"resourceLogs": []}', JSON),
        (400, b'{"resourceSpans": [7]}', JSON),
        (415, calls(1), {"content-type": "text/plain"}),
        (415, calls(1), PROTOBUF | {"content-encoding": "br"}),
        (403, calls(1), PROTOBUF | {"origin": "https://page.example"}),
        (403, calls(1), PROTOBUF | {"host": "page.example:4318"}),
    ]:
        reply = receiver.post(body, headers)
        assert reply.status_code == status, body[:40]
        if headers["content-type"] == PROTOBUF["content-type"]:
            assert Status.FromString(reply.content).message
        else:
            assert reply.json()["message"]
    assert receiver.post(b"", signal="metrics").status_code == 404
    assert grpc_status(receiver, b"\xff") == "INVALID_ARGUMENT"
    assert receiver.post(b"").status_code == receiver.post(b"{}", JSON).status_code == 200
    assert numbers(receiver.folder) == []
    assert sum("browser" in sentence for sentence in receiver.told) == 1


def test_a_large_body_is_refused_before_and_after_unpacking(start, monkeypatch):
    body = calls(1, 50)
    monkeypatch.setattr(requests, "MAX_BODY_BYTES", len(body) - 1)
    receiver = start()
    assert receiver.post(body).status_code == 413
    assert receiver.post(iter([body])).status_code == 413
    for name, pack in {"gzip": gzip.compress, "deflate": zlib.compress}.items():
        assert receiver.post(pack(body), PROTOBUF | {"content-encoding": name}).status_code == 413
    for compression in (None, grpc.Compression.Gzip):
        assert grpc_status(receiver, body, compression=compression) == "RESOURCE_EXHAUSTED"
    assert receiver.post(calls(1, 49)).status_code == 200
    assert len(numbers(receiver.folder)) == 49


def test_a_token_is_asked_for_on_both_ports(start):
    receiver = start(token=TOKEN)
    for headers in ({}, {"authorization": "Bearer another"}, {"authorization": TOKEN}):
        assert receiver.post(calls(1), PROTOBUF | headers).status_code == 401
        assert grpc_status(receiver, calls(1), metadata=[*headers.items()]) == "UNAUTHENTICATED"
    right = PROTOBUF | {"authorization": f"Bearer {TOKEN}", "host": "ci-job:4318"}
    assert receiver.post(calls(2), right).status_code == 200
    assert receiver.post(calls(3), right | {"origin": "null"}).status_code == 403
    assert numbers(receiver.folder) == [2]


def test_a_disk_that_fails_gives_a_status_that_is_retried(start, monkeypatch):
    def full(self, message):
        raise OSError(28, "No space left on device")

    receiver = start()
    monkeypatch.setattr(Spool, "append", full)
    assert receiver.post(calls(1)).status_code == 503
    assert grpc_status(receiver, calls(1)) == "UNAVAILABLE"
    assert "No space left" in receiver.told[0]


def test_an_exporter_waits_out_a_full_disk_that_holds_our_log_too(start, monkeypatch):
    append, tries = Spool.append, []

    def full(*_):
        raise OSError(28, "No space left on device")

    def full_at_first(self, message):
        tries.append(message)
        (append if len(tries) > 1 else full)(self, message)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(Spool, "append", full_at_first)
    receiver, provider = start(tell=full), TracerProvider()
    exporter = http_traces.OTLPSpanExporter(f"{receiver.http_url}/v1/traces")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.get_tracer("test").start_span("chat").end()
    provider.shutdown()
    assert (len(tries), len(numbers(receiver.folder))) == (2, 1)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "laptop.example"])
def test_another_address_is_not_served_without_a_token(run, tmp_path, monkeypatch, host):
    monkeypatch.delenv("SHP_TRACE_RECEIVE_TOKEN", raising=False)
    monkeypatch.setattr("shp_trace.receive.server.listen", lambda *_: pytest.fail("it listened"))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    refusal = run("receive", "--to", tmp_path / "new", "--host", host, status=2)
    assert "needs a token" in refusal.stderr
    assert not (tmp_path / "new").exists()
