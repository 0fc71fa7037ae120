"""The two connections of one request: from the program, and on to its upstream."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property

import httpx2
from starlette.types import Send

from dispatcher.hosts.gateway.keys import WithheldKeys
from dispatcher.hosts.gateway.upstreams import Upstream
from dispatcher.models.api import Response
from dispatcher.models.transport import CONNECT_SEC

# These describe one connection, or an encoding that ends with it.
_PER_HOP = frozenset(
    "host connection keep-alive proxy-authorization proxy-connection te trailer transfer-encoding "
    "upgrade expect content-length content-encoding accept-encoding alt-svc".split()
)


class Redirected(httpx2.HTTPError):
    """To pass a redirect on would send the program round the gateway."""

    def __init__(self, status: int) -> None:
        super().__init__("It answered with a redirect.")
        self.status = status


class Sender:
    """The connections to the upstreams, and the keys that go with them."""

    def __init__(self, keys: WithheldKeys, silence_sec: float) -> None:
        self.keys = keys
        self.timeout = httpx2.Timeout(silence_sec, connect=min(silence_sec, 2 * CONNECT_SEC))

    @cached_property
    def client(self) -> httpx2.AsyncClient:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=32)
        return httpx2.AsyncClient(limits=limits, follow_redirects=False)

    async def close(self) -> None:
        if "client" in vars(self):
            await self.client.aclose()


class Link:
    """`path` is below the upstream's address. `headers` are the program's, by lower-case name."""

    def __init__(
        self,
        sender: Sender,
        upstream: Upstream,
        method: str,
        path: str,
        query: str,
        headers: Mapping[str, str],
        send: Send,
    ) -> None:
        self.upstream, self.method, self.path, self.headers = upstream, method, path, headers
        self._sender, self._send = sender, send
        self.query = sender.keys.restored(upstream.name, query)
        self.started = False
        """Whether the program has had a status, after which a fault can only break the reply."""

    @property
    def onward_headers(self) -> dict[str, str]:
        restored, provider = self._sender.keys.restored, self.upstream.name
        kept = (n for n in self.headers if n not in _PER_HOP and not n.startswith("x-shp-"))
        return {name: restored(provider, self.headers[name]) for name in kept}

    @asynccontextmanager
    async def forwarded(self, content: bytes) -> AsyncIterator[httpx2.Response]:
        """Send the request on. Leaving the block ends it, whole or not."""
        headers = {"accept-encoding": "gzip", **self.onward_headers}
        request = httpx2.Request(
            self.method,
            f"{self.upstream.address}{self.path}{'?' * bool(self.query)}{self.query}",
            headers=[(k.encode("latin-1"), v.encode("latin-1")) for k, v in headers.items()],
            content=content or None,
            extensions={"timeout": self._sender.timeout.as_dict()},
        )
        response = await self._sender.client.send(request, stream=True)
        try:
            if response.has_redirect_location:
                raise Redirected(response.status_code)
            yield response
        finally:
            await response.aclose()

    async def start(self, response: httpx2.Response) -> None:
        headers = [(k.lower(), v) for k, v in response.headers.raw]
        await self._start(response.status_code, [h for h in headers if _is_onward(h[0])])

    async def write(self, chunk: bytes) -> None:
        if chunk:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def end(self) -> None:
        await self._send({"type": "http.response.body"})

    async def answer(self, response: Response) -> None:
        """Give a reply of our own, unless another has begun."""
        if not self.started:
            self.started = True
            await answer(self._send, response)

    async def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})


async def answer(send: Send, response: Response) -> None:
    body = json.dumps(response.body).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": response.status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def error(status: int, message: str) -> Response:
    """Word a fault that is no refusal, in a form that each provider's SDK reads."""
    told = {"type": "api_error", "code": status, "message": f"shp-trace: {message}"}
    return Response(status, {"type": "error", "error": told})


def _is_onward(name: bytes) -> bool:
    return name.decode("latin-1") not in _PER_HOP
