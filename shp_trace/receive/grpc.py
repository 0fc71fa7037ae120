"""OTLP over gRPC."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import grpc

from shp_trace.core.errors import InputError
from shp_trace.core.serving import LOOPBACK, authority, listen
from shp_trace.receive import requests
from shp_trace.receive.intake import AT_ONCE, Intake
from shp_trace.receive.requests import SIGNALS, Refused, Signal

_GRACE_S = 5
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    503: grpc.StatusCode.UNAVAILABLE,
}


@contextmanager
def serving_grpc(intake: Intake, host: str, port: int) -> Iterator[int]:
    """Serve on threads of its own, and give the port."""
    listen(host, port).close()  # gRPC does not say why it cannot listen.
    options = [
        ("grpc.max_receive_message_length", requests.MAX_BODY_BYTES),
        ("grpc.so_reuseport", 0),  # Or another server on the port would get some of the spans.
    ]
    with ThreadPoolExecutor(AT_ONCE) as threads:
        server = grpc.server(threads, [_handler(intake, s) for s in SIGNALS], options=options)
        try:
            port = server.add_insecure_port(authority(host, port))
        except RuntimeError:
            raise InputError(f"Cannot listen on {authority(host, port)}.") from None
        server.start()
        try:
            yield port
        finally:
            server.stop(_GRACE_S).wait()


def _handler(intake: Intake, signal: Signal) -> grpc.GenericRpcHandler:
    return grpc.method_handlers_generic_handler(
        f"opentelemetry.proto.collector.{signal.service}",
        {"Export": grpc.unary_unary_rpc_method_handler(partial(_export, intake, signal))},
    )


def _export(intake: Intake, signal: Signal, body: bytes, context: grpc.ServicerContext) -> bytes:
    headers = {key: str(value) for key, value in context.invocation_metadata()}
    try:
        # gRPC hides the host that was asked for. No browser speaks HTTP/2 without TLS.
        intake.admit(headers | {"host": LOOPBACK})
        intake.keep(signal, requests.from_protobuf(signal, body))
    except Refused as refusal:
        intake.report(refusal)
        context.abort(_CODES[refusal.status], str(refusal))
    return b""  # An empty response is full success.
