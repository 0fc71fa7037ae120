"""`receive`."""

import asyncio
import os
import re
import shlex
import signal
from pathlib import Path

import click

from shp_trace.core.errors import InputError
from shp_trace.core.serving import LOOPBACK
from shp_trace.core.text import counted, printable
from shp_trace.receive.requests import SIGNALS
from shp_trace.receive.server import TOKEN_VARIABLE, Receiver, Settings, receiving

_PORT = click.IntRange(0, 65535)
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,}")


@click.command()
@click.option(
    "--to",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Made if new.",
)
@click.option("--port", type=_PORT, default=4318, help="For HTTP: 4318. With 0, a free one.")
@click.option("--grpc-port", type=_PORT, default=4317, help="For gRPC: 4317. With 0, a free one.")
@click.option("--no-grpc", is_flag=True, help="Serve HTTP alone.")
@click.option(
    "--host",
    default=LOOPBACK,
    metavar="ADDRESS",
    help=f"Any but loopback needs a token in {TOKEN_VARIABLE}.",
)
@click.option(
    "--include-content", is_flag=True, help="Keep prompts, answers and tool text, redacted."
)
@click.option(
    "--keep-attribute",
    "also_kept",
    metavar="NAME",
    multiple=True,
    help="Keep an attribute of your own. It may have a *.",
)
def receive(
    to: Path,
    port: int,
    grpc_port: int,
    no_grpc: bool,
    host: str,
    include_content: bool,
    also_kept: tuple[str, ...],
) -> None:
    """Take OTLP traces and logs, and write files that every other command reads.

    \b
    Example:  shp-trace receive --to traces
              shp-trace summary traces    # in another terminal, at any time
    """
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if token and not _TOKEN.fullmatch(token):
        raise InputError(
            f"{TOKEN_VARIABLE} must be 16 or more letters, digits or any of . _ ~ + / = -"
        )
    grpc = None if no_grpc else grpc_port
    asyncio.run(_run(Settings(to, host, port, grpc, token, include_content, also_kept)))


async def _run(settings: Settings) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    folder = shlex.quote(str(settings.folder))
    async with receiving(settings, _tell) as receiver:
        click.echo(variables(receiver, settings))
        content = "kept, redacted" if settings.include_content else "dropped"
        _tell(f"Receiving into {folder}. Prompts and answers are {content}. Ctrl-C stops.")
        _tell(f"Ask at any time: shp-trace summary {folder}")
        await stop.wait()
    intake = receiver.intake
    written = " and ".join(counted(intake.written[each], each.item) for each in SIGNALS)
    refused = f" Refused {counted(intake.refusals, 'request')}." if intake.refusals else ""
    _tell(f"Wrote {written} to {folder}.{refused}")


def variables(receiver: Receiver, settings: Settings) -> str:
    """Give what a sender must set, as lines for a shell. The token is named, and never shown."""
    lines = [
        "# For an OpenTelemetry SDK:",
        f"export OTEL_EXPORTER_OTLP_ENDPOINT={shlex.quote(receiver.http_url)}",
        "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
        "export OTEL_TRACES_EXPORTER=otlp OTEL_LOGS_EXPORTER=otlp OTEL_METRICS_EXPORTER=none",
    ]
    if settings.token:
        header = f"Authorization=Bearer%20${TOKEN_VARIABLE}"
        lines.append(f'export OTEL_EXPORTER_OTLP_HEADERS="{header}"')
    if receiver.grpc_url:
        lines.append(f"# An exporter that speaks gRPC needs the endpoint {receiver.grpc_url}")
    lines += [
        "# For Claude Code, also:",
        "export CLAUDE_CODE_ENABLE_TELEMETRY=1 CLAUDE_CODE_ENHANCED_TELEMETRY_BETA=1",
        "export OTEL_LOG_TOOL_DETAILS=1",
    ]
    if settings.include_content:
        lines.append("export OTEL_LOG_USER_PROMPTS=1")
    return "\n".join(lines)


def _tell(sentence: str) -> None:
    click.echo(printable(sentence), err=True)
