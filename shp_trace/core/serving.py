"""Serves an ASGI app to the programs of this machine, and tells them from web pages."""

import asyncio
import hmac
import ipaddress
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from shp_trace.core.errors import InputError

LOOPBACK = "127.0.0.1"


def is_loopback(host: str) -> bool:
    """No name is looked up, so of all names only `localhost` counts."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def authority(host: str, port: int) -> str:
    """Write a host and a port as a URL does."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str = LOOPBACK, port: int = 0) -> socket.socket:
    """Give a socket on which clients can wait from now on. Port 0 takes a free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(f"Cannot listen on {authority(host, port)}: {cause}.") from error
    # Connections inherit this. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_from_browser(headers: Mapping[str, str], *, any_host: bool = False) -> bool:
    """Say whether a web page may have made a request. The headers' names are in lower case.

    A browser sends `Origin` with each POST, and `Sec-Fetch-Site` with all that goes to loopback.
    A page whose own name was rebound to loopback sends that name as `Host`. `any_host` is for a
    server that other machines reach, by names that it cannot know. `Sec-Fetch-Mode` is no sign,
    since Node's `fetch` sends it too.
    """
    if "origin" in headers or "sec-fetch-site" in headers:
        return True
    try:
        return not (any_host or is_loopback(urlsplit(f"//{headers.get('host')}").hostname or ""))
    except ValueError:
        return True


def is_token(given: str | None, token: str) -> bool:
    """Compare in a time that says nothing of how much was right."""
    return bool(given) and hmac.compare_digest(ascii(given), ascii(token))


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They belong to the program that we serve in.


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket, grace_s: int = 5) -> AsyncIterator[None]:
    """Serve in the running loop. At the end, requests under way get `grace_s` to finish.

    Only the app's own faults are logged, and no header is added to its replies.
    """
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        # Longer than clients keep an idle connection, so that none is closed as it is reused.
        timeout_keep_alive=620,
        timeout_graceful_shutdown=grace_s,
    )
    server = _Guest(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running
