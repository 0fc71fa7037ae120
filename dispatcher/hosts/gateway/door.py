"""The ASGI app: lets in this run's program alone, and ends a request whose program hangs up."""

import asyncio
import logging
import re
from collections.abc import Mapping

from starlette.types import Receive, Scope, Send

from dispatcher.base.errors import Stop
from dispatcher.hosts.gateway.link import Link, Sender, answer, error
from dispatcher.hosts.gateway.programs import SECRET_HEADER
from dispatcher.hosts.gateway.relay import Relay
from dispatcher.hosts.gateway.upstreams import Upstream
from shp_trace.core.serving import is_from_browser, is_token

MAX_REQUEST_BYTES = 256 * 2**20
LAST_BYTES_SEC = 2.0
_ADDRESS = re.compile(r"/([^/]+)/(\w+)(/.*|)")
# No step of such a path can lead out of the upstream's own.
_PLAIN_PATH = re.compile(r"(/[\w:@~-][\w.:@~-]*)*/?", re.ASCII)

# To leave a reply unfinished is how its break is passed on. The terminal is the program's.
logging.getLogger("uvicorn.error").addFilter(lambda r: "returned without" not in r.getMessage())


class Door:
    def __init__(
        self, relay: Relay, sender: Sender, upstreams: Mapping[str, Upstream], secret: str
    ) -> None:
        self._relay, self._sender = relay, sender
        self._upstreams, self._secret = upstreams, secret
        self._work: set[asyncio.Task[None]] = set()
        self._closed = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[str, str] = {}
        for name, value in (
            (k.decode("latin-1"), v.decode("latin-1")) for k, v in scope["headers"]
        ):
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        found = _ADDRESS.fullmatch(scope["path"])
        given = (found[1], headers.get(SECRET_HEADER)) if found else ()
        if is_from_browser(headers) or not any(is_token(each, self._secret) for each in given):
            await answer(send, error(403, "Only the program that was started may call."))
            return
        assert found
        upstream = self._upstreams.get(found[2])
        if not upstream or not _PLAIN_PATH.fullmatch(found[3]):
            await answer(send, error(404, "There is no such path."))
            return
        if headers.get("upgrade", "").lower() == "websocket":  # On 426, clients turn to HTTP.
            await answer(send, error(426, "A WebSocket cannot be metered."))
            return
        path, query = upstream.below(found[3]), scope["query_string"].decode("latin-1")
        link = Link(self._sender, upstream, scope["method"], path, query, headers, send)
        if (raw := await self._read(link, receive)) is not None:
            await self._serve(link, raw, receive)

    async def _read(self, link: Link, receive: Receive) -> bytes | None:
        raw = bytearray()
        while (message := await receive())["type"] == "http.request":
            raw += message.get("body", b"")
            if len(raw) > MAX_REQUEST_BYTES:
                limit = f"A request may hold {MAX_REQUEST_BYTES // 2**20} MiB."
                await self._relay.refuse(link, Stop("too_large", limit))
                break
            if not message.get("more_body"):
                return bytes(raw)
        return None

    async def _serve(self, link: Link, raw: bytes, receive: Receive) -> None:
        if not self._closed:
            work = asyncio.create_task(self._relay.handle(link, raw))
            self._work.add(work)
            work.add_done_callback(self._work.discard)
            hung_up = asyncio.ensure_future(receive())
            await asyncio.wait([work, hung_up], return_when=asyncio.FIRST_COMPLETED)
            hung_up.cancel()
            work.cancel()
            await asyncio.wait([work])
            if not work.cancelled() and (fault := work.exception()):
                # Its text could quote the request.
                told = f"A request could not be relayed: {type(fault).__name__}."
                await self._relay.refuse(link, Stop("relay_error", told))
                return
        await link.answer(error(503, "The program has ended, and the gateway with it."))

    async def close(self) -> None:
        """Take no more requests. Those of processes that the program left get a moment to end."""
        self._closed = True
        if self._work:
            await asyncio.wait(self._work, timeout=LAST_BYTES_SEC)
        for work in self._work:
            work.cancel()
        if self._work:
            await asyncio.wait(self._work)
