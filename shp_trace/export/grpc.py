"""OTLP over gRPC."""

from contextlib import suppress

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from shp_trace.core.version import __version__
from shp_trace.export.reply import Reply, Verdict, accepted
from shp_trace.export.settings import Settings

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_VERDICTS = {
    **dict.fromkeys(("CANCELLED", "ABORTED", "OUT_OF_RANGE", "DATA_LOSS"), Verdict.BUSY),
    **dict.fromkeys(("UNAVAILABLE", "DEADLINE_EXCEEDED"), Verdict.UNREACHABLE),
    **dict.fromkeys(("UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED"), Verdict.FATAL),
}
_UNCERTAIN = ("CANCELLED", "DEADLINE_EXCEEDED", "UNAVAILABLE", "INTERNAL", "UNKNOWN", "DATA_LOSS")


class GrpcTransport:
    """Calls one endpoint's trace service."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        compression = grpc.Compression.Gzip if settings.gzip else None
        options = [
            ("grpc.primary_user_agent", f"shp-trace/{__version__}"),
            # The sender does the waiting; a channel that waits too would waste its attempts.
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
        ]
        if settings.url.scheme == "https":
            key = settings.client_key or settings.client_certificate
            paths = (settings.certificate, key, settings.client_certificate)
            tls = grpc.ssl_channel_credentials(*(p.read_bytes() if p else None for p in paths))
            self._channel = grpc.secure_channel(settings.host, tls, options, compression)
        else:
            self._channel = grpc.insecure_channel(settings.host, options, compression)
        self._export: grpc.UnaryUnaryMultiCallable[bytes, ExportTraceServiceResponse] = (
            self._channel.unary_unary(_METHOD, None, ExportTraceServiceResponse.FromString)
        )

    def send(self, request: bytes) -> Reply:
        settings = self._settings
        try:
            response = self._export(request, settings.timeout_sec, tuple(settings.headers.items()))
        except grpc.RpcError as error:
            return self._failure(error)
        return accepted(response, settings)

    def close(self) -> None:
        self._channel.close()

    def _failure(self, error: grpc.RpcError) -> Reply:
        code, said = error.code().name, error.details() or ""
        reason = f"gRPC {code}: {self._settings.quote(said)}"
        verdict = _VERDICTS.get(code, Verdict.REFUSED)
        delay = _retry_delay_sec(error)
        if delay is not None and (code == "RESOURCE_EXHAUSTED" or verdict is Verdict.UNREACHABLE):
            return Reply(Verdict.BUSY, reason, retry_after_sec=delay)
        # gRPC has no codes for these two, so its libraries' words must do.
        if code == "RESOURCE_EXHAUSTED" and "larger than" in said:
            return Reply(Verdict.TOO_LARGE, reason)
        unsent = "failed to connect" in said or "resolving" in said
        return Reply(verdict, reason, 0, delay or 0, uncertain=code in _UNCERTAIN and not unsent)


def _retry_delay_sec(error: grpc.RpcError) -> float | None:
    """Find RetryInfo: in the status's details, or in the trailer that Python's SDK reads."""
    trailers = dict(error.trailing_metadata() or ())  # type: ignore[arg-type, var-annotated]
    with suppress(DecodeError):
        details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
        found = (detail.value for detail in details if detail.Is(RetryInfo.DESCRIPTOR))
        if (info := next(found, trailers.get("google.rpc.retryinfo-bin"))) is not None:
            return float(RetryInfo.FromString(info).retry_delay.ToNanoseconds() / 1e9)
    return None
