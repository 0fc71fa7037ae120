"""A tree's MCP servers, and the tools that they had when the tree started."""

import asyncio
import json
import logging
import re
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from mcp import types

from dispatcher.base.cancellation import POLL_SEC
from dispatcher.tools.command import PASSED_ON
from dispatcher.tools.mcp.link import Link
from dispatcher.tools.mcp.settings import checked
from dispatcher.tools.tool import Plan, Scope, Tool, ToolError
from shp_trace.core.access import Access
from shp_trace.core.errors import InputError
from shp_trace.core.redaction import RedactionPolicy

T = TypeVar("T")

MAX_NAME_CHARS = 64  # What OpenAI's APIs take.
MAX_DESCRIPTION_CHARS = 4096

# With no handler, the SDK prints a traceback for each stray line that a server writes.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Servers:
    """Shared by every child of a tree. They run on a loop of their own."""

    def __init__(self, given: Mapping[str, object]) -> None:
        self._servers = checked(given)
        named = {name for server in self._servers.values() for name in server.variables()}
        # A server may repeat the key that it was given, in a result or in its log.
        self._secrets = RedactionPolicy(env=sorted(named - {*PASSED_ON, "PATH", "PWD"}))

    @contextmanager
    def running(self, stopped: Callable[[], bool]) -> Iterator[dict[str, Tool]]:
        """Start them side by side and give their tools. Then end them, and all they started."""
        self._links = {name: Link(name, server) for name, server in self._servers.items()}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="shp-mcp", daemon=True)
        self._thread.start()
        try:
            yield self._tools(stopped)
        finally:
            self._close()

    def _tools(self, stopped: Callable[[], bool]) -> dict[str, Tool]:
        async def listed() -> list[list[types.Tool]]:
            return await asyncio.gather(*(link.tools() for link in self._links.values()))

        try:
            found = zip(self._links, self._run(listed(), stopped), strict=True)
        except ToolError as error:
            raise InputError(self._secrets.redact(str(error))) from None
        tools = (self._tool(server, tool) for server, own in found for tool in own)
        return {tool.name: tool for tool in tools}

    def _close(self) -> None:
        async def closed() -> None:
            await asyncio.gather(*(link.close() for link in self._links.values()))
            others = [task for task in asyncio.all_tasks() if task is not asyncio.current_task()]
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await self._loop.shutdown_asyncgens()

        self._run(closed(), lambda: False)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T], stopped: Callable[[], bool]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            while not wait([future], POLL_SEC).done:
                if stopped():
                    raise ToolError("The wait for an MCP server was cancelled, or ran out of time.")
            return future.result()
        finally:
            future.cancel()

    def _tool(self, server: str, tool: types.Tool) -> Tool:
        name, link = _name(server, tool.name), self._links[server]

        def call(arguments: Mapping[str, Any], scope: Scope) -> str:
            try:
                result = self._run(link.call(tool.name, dict(arguments)), scope.stopped)
                return self._secrets.redact(_text(result, scope))
            except ToolError as error:
                raise ToolError(self._secrets.redact(str(error))) from None

        def plan(arguments: Mapping[str, Any], scope: Scope) -> Plan:
            needs = [Access("Mcp", f"{server}/{tool.name}")]
            return Plan(needs, lambda: partial(call, arguments, scope))

        return Tool(
            name,
            (tool.description or "")[:MAX_DESCRIPTION_CHARS],
            {"type": "object", "properties": {}} | tool.input_schema,
            plan,
            grants=(f"tool:{name}", "reach:mcp"),
            contract_kind="McpTool",
            origin="Mcp",
            trust="ThirdParty",
        )


def _name(server: str, tool: str) -> str:
    """Give Claude Code's name, or one that providers take and that no other tool has."""
    name = f"mcp__{server}__{tool}"
    fit = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:MAX_NAME_CHARS]
    if fit == name:
        return name
    return f"{fit[: MAX_NAME_CHARS - 7]}_{sha256(name.encode(errors='replace')).hexdigest()[:6]}"


def _text(result: types.CallToolResult, scope: Scope) -> str:
    pieces = [_piece(block) for block in result.content]
    has_text = any(isinstance(block, types.TextContent) for block in result.content)
    if result.structured_content is not None and not has_text:
        # Redacted first, as JSON's escapes hide secrets.
        pieces.append(json.dumps(scope.redact(result.structured_content), ensure_ascii=False))
    if result.is_error:
        raise ToolError("\n".join(pieces) or "The tool failed, and gave no cause.")
    return "\n".join(pieces)


def _piece(block: Any) -> str:
    content = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(content, types.TextContent | types.TextResourceContents):
        return content.text
    if isinstance(content, types.ResourceLink):
        return f"[A link to {content.name}: {content.uri}]"
    return f"[Content of type {getattr(content, 'mime_type', None) or block.type} is left out.]"
