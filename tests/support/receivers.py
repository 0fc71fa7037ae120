"""OTLP receivers on loopback, for HTTP and gRPC, that misbehave as a script tells them to."""

import gzip
import os
import socket
import ssl
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support.otlp import spans_of


@dataclass
class Act:
    """What to do with one request. The default is to store and acknowledge it."""

    http: int = 200
    grpc: str = "OK"
    message: str = ""
    retry_after: object = None
    reject: int = 0
    drop: bool = False
    store: bool | None = None
    headers: dict = field(default_factory=dict)
    body: bytes | None = None
    hold: threading.Event | None = None


THROTTLE = Act(429, "RESOURCE_EXHAUSTED", "slow down", retry_after=0)
DROP = Act(grpc="UNAVAILABLE", message="connection reset", drop=True)
BAD_DATA = Act(400, "INVALID_ARGUMENT", "bad data")


class Receiver:
    """Takes its acts from `script`, one a request, and then behaves."""

    def __init__(self, protocol):
        self.protocol = protocol
        self.script = iter(())
        self.max_bytes = 2**30
        self.requests = []
        self.sizes = []
        self.headers = []
        self.paths = []
        self.arrived = threading.Semaphore(0)

    def will(self, *acts):
        self.script = iter(acts)

    @property
    def flags(self):
        return ["--endpoint", self.url, "--protocol", self.protocol]

    @property
    def spans(self):
        return spans_of(*self.requests)

    @property
    def times_stored(self):
        return Counter(
            span.span_id.hex()
            for request in self.requests
            for span in request.resource_spans[0].scope_spans[0].spans
        )

    def take(self, content, headers):
        self.sizes.append(len(content))
        self.headers.append(headers)
        if len(content) > self.max_bytes:
            return Act(413, "RESOURCE_EXHAUSTED", "received message larger than max")
        act = next(self.script, Act())
        if (act.http, act.grpc) == (200, "OK") if act.store is None else act.store:
            request = ExportTraceServiceRequest.FromString(content)
            del request.resource_spans[0].scope_spans[0].spans[: act.reject]
            self.requests.append(request)
        self.arrived.release()
        if act.hold:
            act.hold.wait(60)
        return act


def _response(act):
    response = ExportTraceServiceResponse()
    if act.reject or act.message:
        response.partial_success.rejected_spans = act.reject
        response.partial_success.error_message = act.message
    return response.SerializeToString()


@contextmanager
def http_receiver(tls=None):
    """`tls` is the path of a PEM file with a key and its certificate, which clients need too."""
    receiver = Receiver("http/protobuf")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            content = self.rfile.read(int(self.headers["content-length"]))
            if self.headers["content-encoding"] == "gzip":
                content = gzip.decompress(content)
            receiver.paths.append(self.path)
            act = receiver.take(content, {k.lower(): v for k, v in self.headers.items()})
            if act.drop:
                self.close_connection = True
                return
            failure = Status(message=act.message).SerializeToString()
            body = act.body or (_response(act) if act.http == 200 else failure)
            headers = {"content-type": "application/x-protobuf", "content-length": len(body)}
            if act.retry_after is not None:
                headers["retry-after"] = act.retry_after
            self.send_response(act.http)
            for name, value in (headers | act.headers).items():
                self.send_header(name, str(value))
            with suppress(ConnectionError):  # The client may have stopped waiting.
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tls)
            context.load_cert_chain(tls)
            context.verify_mode = ssl.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
        receiver.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield receiver
        finally:
            server.shutdown()


@contextmanager
def grpc_receiver(tls=None, max_message_bytes=4 * 2**20):
    receiver = Receiver("grpc")

    def export(content, context):
        act = receiver.take(content, dict(context.invocation_metadata()))
        if act.retry_after is not None:
            info, status = RetryInfo(), Status()
            info.retry_delay.FromSeconds(act.retry_after)
            status.details.add().Pack(info)
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        if act.grpc != "OK":
            context.abort(grpc.StatusCode[act.grpc], act.message)
        return _response(act)

    service = grpc.method_handlers_generic_handler(
        "opentelemetry.proto.collector.trace.v1.TraceService",
        {"Export": grpc.unary_unary_rpc_method_handler(export)},
    )
    options = [("grpc.max_receive_message_length", max_message_bytes)]
    server = grpc.server(ThreadPoolExecutor(4), [service], options=options)
    if tls:
        pem = tls.read_bytes()
        credentials = grpc.ssl_server_credentials([(pem, pem)], pem, require_client_auth=True)
        receiver.url = f"https://127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
    else:
        receiver.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield receiver
    finally:
        server.stop(0).wait()


@contextmanager
def dead_endpoint():
    """A port that is ours for the length of the block, and refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def isolate(monkeypatch):
    """Keep the developer's own endpoint, headers and proxy out of a test."""
    for name in list(os.environ):
        if name.startswith("OTEL_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
