"""`shp-trace mcp`."""

import asyncio
import os
import signal
from pathlib import Path
from typing import Any

import click

from dispatcher.commands.dispatch import with_backend
from dispatcher.config import load_config
from dispatcher.tree import Tree
from shp_trace import __version__
from shp_trace.core.errors import InputError
from shp_trace.export.live import live_export


class _Connection(Tree):
    """One ledger for as long as the client stays; the deadline and fan-out count per call."""

    _per_call = True


@click.command()
@click.option("--config", required=True, type=click.Path(dir_okay=False, path_type=Path))
def mcp(config: Path) -> None:
    """Serve invoke_agent and list_agents over MCP, on stdio.

    All of a client's calls share one budget of money and iterations.

    \b
    Example:  shp-trace mcp --config agents.toml
    """
    try:
        import mcp.server.stdio  # noqa: F401
    except ImportError as error:
        raise InputError("The MCP server needs an extra: pip install 'shp-trace[mcp]'.") from error
    settings = load_config(config)
    if not settings.agents:
        raise InputError(f"{config} lists no agents. Add an [agents.NAME] table.")
    settings.api_base = settings.api_base or os.environ.get("OPENAI_BASE_URL")
    with live_export() as provider:
        tree = with_backend(settings).tree(
            _Connection, name="mcp", parent_id="mcp", tracer_provider=provider
        )
        # Not asyncio.run, which would wait for the SDK's thread that is blocked on stdin.
        signalled = asyncio.new_event_loop().run_until_complete(_serve(tree))
    if signalled:
        os._exit(0)  # So would a normal exit.


async def _serve(tree: Tree) -> bool:
    """Serve until the client leaves or a signal comes, and say whether it was a signal."""
    loop = asyncio.get_running_loop()
    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, signalled.set)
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
