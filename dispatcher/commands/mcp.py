"""`shp-trace mcp`."""

import asyncio
import os
from pathlib import Path

import click

from dispatcher.commands.dispatch import with_backend
from dispatcher.hosts.config import load_config
from dispatcher.hosts.mcp import Connection, serve
from shp_trace.core.errors import InputError
from shp_trace.export.live import live_export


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
    if not (settings.agents or settings.agents_folder):
        raise InputError(f"{config} lists no agents. Add [agents.NAME] or agents_folder.")
    with live_export() as provider:
        tree = Connection.from_config(
            with_backend(settings), name="mcp", parent_id="mcp", tracer_provider=provider
        )
        # Not asyncio.run, which would wait for the SDK's thread that is blocked on stdin.
        signalled = asyncio.new_event_loop().run_until_complete(serve(tree))
    if signalled:
        os._exit(0)  # So would a normal exit.
