"""The connection to one MCP server, made anew when it has died or hung. It keeps to one loop."""

import asyncio
import os
import shutil
import tempfile
from contextlib import AsyncExitStack
from typing import IO, Any, TextIO, cast

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from dispatcher.tools.command import SUPERVISOR
from dispatcher.tools.mcp.settings import Server, expanded
from dispatcher.tools.tool import ToolError
from shp_trace.core.errors import InputError
from shp_trace.core.version import __version__

MAX_TOOLS = 1000
PROBE_SEC = 2.0
_LAST_WORDS_BYTES = 1000


class _Session:
    """One run of the server's program, or one HTTP session. A task of its own keeps it open."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._log: IO[bytes] | None = None
        self._last_words = ""
        self.client: asyncio.Future[Client | Exception] = asyncio.Future()
        self.task = asyncio.create_task(self._keep_open())
        self.calls = 0
        self.doubted = self.retired = False

    async def _keep_open(self) -> None:
        # The server's own log is kept from the terminal: it is no part of the answer.
        with tempfile.TemporaryFile("a+b") as self._log:
            fault: Exception = ConnectionError("it was stopped")
            try:
                async with AsyncExitStack() as stack:
                    async with asyncio.timeout(self._server.start_timeout_sec):
                        client = await stack.enter_async_context(await self._new_client(stack))
                    self.client.set_result(client)
                    await asyncio.Future()
            except Exception as error:
                fault = error
            finally:
                self._last_words = self.last_words()
                if not self.client.done():
                    self.client.set_result(fault)

    async def _new_client(self, stack: AsyncExitStack) -> Client:
        server = self._server
        if server.url:
            headers = {name: expanded(value).strip() for name, value in server.headers.items()}
            http = httpx2.AsyncClient(headers=headers, timeout=None)  # Each call has a deadline.
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                expanded(server.url), http_client=http, keep_open_on_network_error=True
            )
        else:
            transport = stdio_client(_supervised(server), cast(TextIO, self._log))
        us = types.Implementation(name="shp-trace", version=__version__)
        return Client(transport, client_info=us, cache=None, validate_tool_results=False)

    async def opened(self) -> Client:
        client = await asyncio.shield(self.client)
        if isinstance(client, Exception):
            raise client
        return client

    def last_words(self) -> str:
        if not self._log or self._log.closed:
            return self._last_words
        start = max(self._log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES, 0)
        self._log.seek(start)
        # A line that is cut could hold half a secret, which redaction would miss.
        lines = self._log.read().decode(errors="replace").splitlines()[bool(start) :]
        return " ".join(" ".join(lines).split())

    def close(self) -> None:
        if not self.task.cancelling():  # A second cancellation would cut the clean-up short.
            self.task.cancel()


class Link:
    """Each method raises `ToolError`, in words that name the server."""

    def __init__(self, name: str, server: Server) -> None:
        self._name, self._server = name, server
        self._sessions: list[_Session] = []
        self._choosing = asyncio.Lock()

    async def tools(self) -> list[types.Tool]:
        """Start the server, and give every page of its tools."""
        session, seconds = await self._session(), self._server.start_timeout_sec
        tools: list[types.Tool] = []
        try:
            client, cursor = await session.opened(), None
            async with asyncio.timeout(seconds):
                while client.server_capabilities.tools and len(tools) <= MAX_TOOLS:
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if not (cursor := page.next_cursor):
                        break
        except Exception as error:
            raise self._failure("did not start", session, error, "start_timeout_sec") from None
        if len(tools) > MAX_TOOLS:
            raise ToolError(f"The MCP server {self._name} has over {MAX_TOOLS:,} tools.")
        return tools

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Make one call. It is never sent twice, since it may have had its effect."""
        session, limit = await self._session(), "start_timeout_sec"
        session.calls += 1
        try:
            client, limit = await session.opened(), "timeout_sec"
            async with asyncio.timeout(self._server.timeout_sec):
                return await client.call_tool(tool, arguments)
        except BaseException as error:
            session.doubted = True
            if isinstance(error, Exception):
                raise self._failure("failed this call", session, error, limit) from None
            raise
        finally:
            session.calls -= 1
            if session.retired and not session.calls:
                session.close()

    async def close(self) -> None:
        """End every session, and wait until its processes are gone."""
        for session in self._sessions:
            session.close()
        await asyncio.gather(*(each.task for each in self._sessions), return_exceptions=True)

    async def _session(self) -> _Session:
        """Keep a server that still answers, since it may hold state."""
        async with self._choosing:
            if self._sessions:
                if await _answers(last := self._sessions[-1]):
                    return last
                last.retired = True
                if not last.calls:
                    last.close()
            self._sessions = [each for each in self._sessions if not each.task.done()]
            self._sessions.append(_Session(self._server))
            return self._sessions[-1]

    def _failure(self, what: str, session: _Session, error: Exception, limit: str) -> ToolError:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        cause = str(error).rstrip(".") or type(error).__name__
        if isinstance(error, TimeoutError):
            cause = f"no answer came in {getattr(self._server, limit):g} s ({limit})"
        said = session.last_words()
        text = f"The MCP server {self._name} {what}: {cause}."
        return ToolError(f"{text} Its log ends: {said}" if said else text)


async def _answers(session: _Session) -> bool:
    if session.doubted and session.client.done():
        try:
            async with asyncio.timeout(PROBE_SEC):
                await (await session.opened()).list_tools()
        except Exception:
            return False
        session.doubted = False
    return not session.task.done()


def _supervised(server: Server) -> StdioServerParameters:
    """The SDK alone would leave what a server started, and a hung server if we are killed."""
    env = {name: expanded(value) for name, value in server.env.items()}
    command = os.path.expanduser(expanded(server.command or ""))  # noqa: PTH111 - keeps a ./
    if not server.cwd.is_dir():
        raise InputError(f"there is no folder {server.cwd}")
    named = str(server.cwd / command) if os.path.dirname(command) else command  # noqa: PTH120
    if not (program := shutil.which(named, path=env.get("PATH"))):
        raise InputError(f"there is no program {server.command!r}")
    words = [*SUPERVISOR[1:], "--relay", program, *map(expanded, server.args)]
    return StdioServerParameters(command=SUPERVISOR[0], args=words, env=env, cwd=server.cwd)
