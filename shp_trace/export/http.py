"""OTLP over HTTP, in protobuf."""

import gzip
import ssl
import time
from email.utils import mktime_tz, parsedate_tz

import httpx2
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from shp_trace.core.errors import InputError
from shp_trace.core.version import __version__
from shp_trace.export.reply import Reply, Verdict, accepted
from shp_trace.export.settings import Settings

MAX_RESPONSE_BYTES = 4 * 2**20

_VERDICTS = {
    **dict.fromkeys((429, 502, 503, 504), Verdict.BUSY),
    **dict.fromkeys((401, 403, 404, 405, 407, 415), Verdict.FATAL),
    413: Verdict.TOO_LARGE,
}


class HttpTransport:
    """Posts requests to one endpoint, and follows no redirect."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        try:
            self._url = httpx2.URL(settings.url.geturl())
        except httpx2.InvalidURL as error:
            raise InputError(f"{settings.address} is not a usable URL.") from error
        self._client = httpx2.Client(
            headers={
                "user-agent": f"shp-trace/{__version__}",
                **settings.headers,
                "content-type": "application/x-protobuf",
                **({"content-encoding": "gzip"} if settings.gzip else {}),
            },
            timeout=settings.timeout_sec,
            verify=settings.tls() if settings.url.scheme == "https" else True,
        )

    def send(self, request: bytes) -> Reply:
        content = gzip.compress(request, compresslevel=3) if self._settings.gzip else request
        try:
            with self._client.stream("POST", self._url, content=content) as response:
                body = b""
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_RESPONSE_BYTES:
                        return Reply(Verdict.FATAL, "the reply is over 4 MiB", uncertain=True)
        except httpx2.RequestError as error:
            return self._no_reply(error)
        if response.is_success:
            return self._success(response, body)
        return self._failure(response, body)

    def close(self) -> None:
        self._client.close()

    def _no_reply(self, error: httpx2.RequestError) -> Reply:
        said = self._settings.quote(str(error))
        if _is_tls_refusal(error):
            return Reply(Verdict.FATAL, f"TLS failed: {said}")
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return Reply(Verdict.UNREACHABLE, f"cannot connect: {said}")
        if isinstance(error, httpx2.TimeoutException):
            reason = f"no reply within {self._settings.timeout_sec:g} s"
            return Reply(Verdict.UNREACHABLE, reason, uncertain=True)
        return Reply(Verdict.UNREACHABLE, f"the connection was lost: {said}", uncertain=True)

    def _success(self, response: httpx2.Response, body: bytes) -> Reply:
        message = ExportTraceServiceResponse()
        kind = response.headers.get("content-type", "")
        try:
            if body and "json" in kind:
                json_format.Parse(body, message, ignore_unknown_fields=True)
            else:
                message.ParseFromString(body)
        except (DecodeError, json_format.ParseError, UnicodeError):
            # A web page or a login form answers 200 to anything.
            reason = f"the reply is not OTLP but {self._settings.quote(kind) or 'of no type'}"
            return Reply(Verdict.FATAL, f"{reason}; check the endpoint", uncertain=True)
        return accepted(message, self._settings)

    def _failure(self, response: httpx2.Response, body: bytes) -> Reply:
        status = response.status_code
        reason = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip()
        if status < 400:
            # Following it could hand the headers to another host.
            target = self._settings.quote(response.headers.get("location", "").partition("?")[0])
            return Reply(Verdict.FATAL, f"{reason}: a redirect to {target!r}, not followed")
        try:
            said = Status.FromString(body).message
        except DecodeError:
            said = body.decode(errors="replace")
        return Reply(
            _VERDICTS.get(status, Verdict.REFUSED),
            f"{reason}: {self._settings.quote(said)}" if said.strip() else reason,
            retry_after_sec=_retry_after_sec(response.headers.get("retry-after", "")),
            uncertain=status in (500, 502, 504),
        )


def _is_tls_refusal(error: BaseException | None) -> bool:
    """Tell a handshake that will never succeed from a connection that was merely cut."""
    while error and type(error) not in (ssl.SSLError, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _retry_after_sec(header: str) -> float:
    """Read Retry-After, which is a number of seconds or a date."""
    if header.replace(".", "", 1).isdecimal():
        return float(header)
    try:
        return mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else 0
    except (ValueError, OverflowError):
        return 0
