"""Runs both protocols over one folder."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from shp_trace.core.errors import InputError
from shp_trace.core.serving import LOOPBACK, authority, is_loopback, listen, serving
from shp_trace.receive.cleaning import Cleaner
from shp_trace.receive.grpc import serving_grpc
from shp_trace.receive.http import App
from shp_trace.receive.intake import Intake
from shp_trace.receive.spool import sole_use

TOKEN_VARIABLE = "SHP_TRACE_RECEIVE_TOKEN"


@dataclass(frozen=True)
class Settings:
    folder: Path
    host: str = LOOPBACK
    port: int = 0
    grpc_port: int | None = 0
    token: str | None = field(default=None, repr=False)
    include_content: bool = False
    also_kept: tuple[str, ...] = ()


class Receiver(NamedTuple):
    intake: Intake
    http_url: str
    grpc_url: str | None


@asynccontextmanager
async def receiving(settings: Settings, tell: Callable[[str], None]) -> AsyncIterator[Receiver]:
    """Take requests until the block ends, and then finish those under way."""
    host = LOOPBACK if settings.host.lower() == "localhost" else settings.host.strip("[]")
    if not (settings.token or is_loopback(host)):
        raise InputError(
            f"Other machines can reach {host or 'that address'}, so it needs a token. "
            f"Set {TOKEN_VARIABLE} to a long random text."
        )
    cleaner = Cleaner(settings.include_content, settings.also_kept)
    # "Every address" is none that a client could use.
    name = socket.gethostname() if host in ("", "0.0.0.0", "::") else host
    async with AsyncExitStack() as stack:
        stack.enter_context(sole_use(settings.folder))
        intake = stack.enter_context(
            closing(Intake(settings.folder, cleaner, settings.token, tell))
        )
        flag, grpc_url = "--port", None
        try:
            listener = stack.enter_context(listen(host, settings.port))
            if settings.grpc_port is not None:
                flag = "--grpc-port"
                port = stack.enter_context(serving_grpc(intake, host, settings.grpc_port))
                grpc_url = f"http://{authority(name, port)}"
        except InputError as error:
            raise InputError(f"{error} Choose another with {flag} or --host.") from error
        await stack.enter_async_context(serving(App(intake), listener))
        yield Receiver(intake, f"http://{authority(name, listener.getsockname()[1])}", grpc_url)
