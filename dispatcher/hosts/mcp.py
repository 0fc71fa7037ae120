"""Serves a tree's delegation tools over MCP."""

import asyncio
import signal
from typing import Any

from dispatcher.hosts.tree import Tree
from shp_trace.core.version import __version__


class Connection(Tree):
    """One ledger for as long as the client stays; the deadline and fan-out count per call."""

    _per_call = True


async def serve(tree: Tree) -> bool:
    """Serve until the client leaves or a signal comes, and say whether it was a signal."""
    loop = asyncio.get_running_loop()
    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, signalled.set)
        except NotImplementedError:  # Windows' loop has no such handlers, but wakes on a signal.
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(signalled.set))
    async with tree:
        serving = asyncio.create_task(_answer_calls(tree))
        await asyncio.wait(
            [serving, asyncio.create_task(signalled.wait())], return_when=asyncio.FIRST_COMPLETED
        )
        if signalled.is_set():
            tree.cancellation.set()
        else:
            await serving
    return signalled.is_set()


async def _answer_calls(tree: Tree) -> None:
    from mcp import types
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server

    async def list_tools(context: Any, parameters: Any) -> types.ListToolsResult:
        functions = (schema["function"] for schema in tree.delegation.schemas())
        tools = [
            types.Tool(name=f["name"], description=f["description"], input_schema=f["parameters"])
            for f in functions
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        reply = await tree.delegation.acall(call.name, call.arguments or {})
        failed = reply.failed or bool(reply.result and not reply.result.completed)
        content = types.TextContent(type="text", text=reply.text)
        return types.CallToolResult(content=[content], is_error=failed)

    server = Server(
        "shp-trace", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
