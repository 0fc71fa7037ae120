"""Where and how to send: options first, then the standard `OTEL_EXPORTER_OTLP_*` variables."""

from __future__ import annotations

import os
import re
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from shp_trace.core.errors import InputError
from shp_trace.core.text import printable

# gRPC servers take 4 MiB unless told otherwise.
MAX_BATCH_BYTES = 4_000_000
RETRIES = 6

_PATH = "/v1/traces"
_HEADER_NAME = re.compile(r"[a-z0-9_.-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")


@dataclass(frozen=True)
class Settings:
    """Checked settings. Headers and the URL can hold secrets, so show `address` instead."""

    url: SplitResult = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    grpc: bool
    gzip: bool
    timeout_sec: float | None
    certificate: Path | None
    client_certificate: Path | None
    client_key: Path | None

    @property
    def host(self) -> str:
        """The host and port, without a user name or password."""
        return self.url.netloc.rpartition("@")[2]

    @property
    def address(self) -> str:
        """The endpoint, fit to be printed and stored."""
        return f"{self.url.scheme}://{self.host}{self.url.path}"

    def tls(self) -> ssl.SSLContext:
        """Load the certificates."""
        try:
            context = ssl.create_default_context(cafile=self.certificate)
            if self.client_certificate:
                context.load_cert_chain(self.client_certificate, self.client_key, password="")
        except OSError as error:
            paths = filter(None, (self.certificate, self.client_certificate, self.client_key))
            raise InputError(
                f"Cannot load {' and '.join(map(str, paths))} as unencrypted PEM: {error}"
            ) from error
        return context

    def quote(self, text: str) -> str:
        """Make what a server or a library said fit to print: short, inert and without secrets."""
        values = [*self.headers.values(), self.url.password or "", self.url.query]
        # A server may echo only the token of "Bearer TOKEN".
        secrets = {*values, *(value.rpartition(" ")[2] for value in values)} - {""}
        for secret in sorted(secrets, key=len, reverse=True):
            # A value as short as "0" would otherwise be found in every number.
            edge = (r"(?<!\w)", r"(?!\w)") if len(secret) < 6 else ("", "")
            text = re.sub(re.escape(secret).join(edge), "[hidden]", text)
        return printable(" ".join(text.split())[:300])


def is_configured() -> bool:
    """Say whether the environment names an endpoint."""
    return bool(_variable("ENDPOINT"))


def read_settings(
    endpoint: str | None = None,
    *,
    protocol: str | None = None,
    headers: Iterable[str] = (),
    compression: str | None = None,
    timeout_sec: float | None = None,
    certificate: Path | None = None,
    client_certificate: Path | None = None,
    client_key: Path | None = None,
) -> Settings:
    """Fill in from the environment what is not given. Each header is `NAME=VALUE`."""
    protocol = protocol or _choice("PROTOCOL", "http/protobuf", "grpc", "http/json")
    settings = Settings(
        url=_url(endpoint, grpc=protocol == "grpc"),
        headers=_headers(map(unquote, _variable("HEADERS").split(",")), _name("HEADERS"))
        | _headers(headers, "--header"),
        grpc=protocol == "grpc",
        gzip=(compression or _choice("COMPRESSION", "none", "gzip")) == "gzip",
        timeout_sec=(_timeout_sec() if timeout_sec is None else timeout_sec) or None,
        certificate=certificate or _path("CERTIFICATE"),
        client_certificate=client_certificate or _path("CLIENT_CERTIFICATE"),
        client_key=client_key or _path("CLIENT_KEY"),
    )
    if settings.client_key and not settings.client_certificate:
        raise InputError("A client key needs its certificate: give --client-certificate too.")
    if settings.url.scheme == "https":
        settings.tls()
    return settings


def _name(setting: str) -> str:
    """Give the variable that decides a setting: the one for traces, if it is set."""
    name = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    return name if os.environ.get(name, "").strip() else f"OTEL_EXPORTER_OTLP_{setting}"


def _variable(setting: str) -> str:
    return os.environ.get(_name(setting), "").strip()


def _path(setting: str) -> Path | None:
    return Path(text) if (text := _variable(setting)) else None


def _choice(setting: str, default: str, *others: str) -> str:
    value = _variable(setting).lower() or default
    if value not in (default, *others):
        raise InputError(f"{_name(setting)} is {value!r}; use {' or '.join((default, *others))}.")
    return value


def _timeout_sec() -> float:
    text = _variable("TIMEOUT") or "10000"
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
        raise InputError(f"{_name('TIMEOUT')} is {text!r}; give a number of milliseconds.")
    return float(text) / 1000


def _url(endpoint: str | None, grpc: bool) -> SplitResult:
    text = endpoint or _variable("ENDPOINT") or f"http://localhost:{4317 if grpc else 4318}"
    if grpc and "://" not in text:
        text = ("http://" if _variable("INSECURE").lower() == "true" else "https://") + text
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        source = "--endpoint" if endpoint else _name("ENDPOINT")
        raise InputError(f"{source} must be a URL such as http://localhost:4318.")
    if grpc:
        return url._replace(path="")
    if not endpoint and "TRACES" in _name("ENDPOINT"):
        return url
    return url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)


def _headers(pairs: Iterable[str], source: str) -> dict[str, str]:
    # The SDK's parser logs a header that it cannot read, value and all, and goes on without it.
    headers = {}
    for number, pair in enumerate(filter(str.strip, pairs), 1):
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (equals and _HEADER_NAME.fullmatch(name.lower()) and _HEADER_VALUE.fullmatch(value)):
            raise InputError(f"Header {number} in {source} is not NAME=VALUE in printable ASCII.")
        headers[name.lower()] = value
    return headers
