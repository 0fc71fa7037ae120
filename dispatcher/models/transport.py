"""The edge at which a request leaves: its key, its one deadline, and when to try it again."""

import json
import math
import os
import random
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpx2
from pydantic_core import from_json

from dispatcher.base.errors import Stop
from dispatcher.models.api import Json
from dispatcher.models.receipts import status_in
from shp_trace.core.version import __version__

RETRIES = 2
BACK_OFF_SEC = 0.5
MAX_RETRY_AFTER_SEC = 120.0
CONNECT_SEC = 5.0
REQUEST_SEC = 600.0
MAX_REPLY_BYTES = 64 * 2**20


class StatusError(Exception):
    """The backend answered with an error, in its status or in the body of a 200."""

    def __init__(self, status: int, text: str, headers: Mapping[str, str], body: Json) -> None:
        super().__init__(text)
        self.status, self.headers, self.body = status, headers, body


FAULTS = (StatusError, httpx2.HTTPError)


class Transport:
    """One child's connection to its backend, for one request at a time."""

    def __init__(self, backend: str, headers: Mapping[str, str]) -> None:
        own = {"User-Agent": f"shp-trace/{__version__}", "Content-Type": "application/json"}
        tls = _tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        # A redirect would take the conversation to a backend that was never granted.
        self._client = httpx2.Client(headers={**own, **headers}, verify=tls, follow_redirects=False)
        self._backend = backend
        self._socket: socket.socket | None = None
        self._late = False

    def close(self) -> None:
        """Let the connection go."""
        self._client.close()

    def post(self, path: str, body: Json, seconds: float) -> Json:
        """Give the reply within `seconds` in all, or raise one of `FAULTS`. Not JSON is `{}`."""
        seconds, self._late = min(seconds, REQUEST_SEC), False
        # The client's time-outs count each read, which a server that drips bytes never meets.
        timer = threading.Timer(seconds, self._hang_up)
        timer.start()
        try:
            response, content = self._exchange(path, body, seconds)
        except httpx2.HTTPError as error:
            if not self._late or isinstance(error, httpx2.TimeoutException):
                raise
            raise httpx2.ReadTimeout(f"No whole reply came in {seconds:.3g} s.") from None
        finally:
            timer.cancel()
            timer.join()
        found = None
        with suppress(ValueError):
            found = from_json(content)
        reply = found if isinstance(found, dict) else {}
        if status := status_in(found) if response.is_success else response.status_code:
            raise StatusError(status, content.decode(errors="replace"), response.headers, reply)
        return reply

    def _exchange(self, path: str, body: Json, seconds: float) -> tuple[httpx2.Response, bytes]:
        with self._client.stream(
            "POST",
            self._backend + path,
            content=json.dumps(body, ensure_ascii=False).encode(errors="replace"),
            timeout=httpx2.Timeout(seconds, connect=min(seconds, CONNECT_SEC)),
            extensions={"trace": self._watch},
        ) as response:
            content = bytearray()
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_REPLY_BYTES:
                    raise httpx2.ReadError(f"The reply is over {MAX_REPLY_BYTES // 2**20} MiB.")
        if self._late:  # A reply of no stated length just ends when we hang up.
            raise httpx2.ReadError("The reply was cut off.")
        return response, bytes(content)

    def _watch(self, event: str, info: Mapping[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")
            if self._late:
                self._hang_up()

    def _hang_up(self) -> None:
        self._late = True
        if self._socket:
            with suppress(OSError):  # Below TLS, whose state belongs to the reading thread.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


@cache
def _tls(*settings: str | None) -> ssl.SSLContext:
    """Load the trusted certificates once for these settings: that takes 50 ms."""
    return httpx2.create_ssl_context()


def read_key(variable: str, *, required: bool) -> str:
    """Give the key in an environment variable, which may be empty unless it is required."""
    key = os.environ.get(variable, "").strip()
    if required and not key:
        raise Stop("no_api_key", f"This backend needs a key. Put it in {variable}.")
    # The HTTP library would quote such a header in its error.
    if not (key.isascii() and key.isprintable()):
        raise Stop("no_api_key", f"The key in {variable} has a character that no key can have.")
    return key


def pause_after(error: Exception, retries: int) -> float | None:
    """Give the seconds to wait before another try, or None for none, as OpenAI's SDK decides."""
    if retries >= RETRIES:
        return None
    if isinstance(error, StatusError):
        passing = error.status in (408, 409, 429) or error.status >= 500
        passing = passing and "insufficient_quota" not in str(error)
        told, asked = error.headers.get("x-should-retry"), _retry_after(error.headers)
        if not {"true": True, "false": False}.get(told or "", passing):
            return None
        if asked > 0:
            return asked if asked <= MAX_RETRY_AFTER_SEC else None
    return BACK_OFF_SEC * 2.0**retries * random.uniform(0.75, 1)


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(number := float(headers[name])) and number >= 0:
                return number / per_second
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
