"""Lets the gate, which is plain code, call the host's functions whether or not they are async."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from dispatcher.tools.tool import ToolError

_POLL_SEC = 0.05


class Waiter:
    """Runs awaitables on `loop`, which another thread turns, or else on a loop of their own."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self._loop = loop
        self.abandoned = False

    def abandon(self) -> None:
        """Note that nobody wants the result any more."""
        self.abandoned = True

    def result(self, value: Any, stopped: Callable[[], bool]) -> Any:
        """Give `value`, awaited if need be. An awaitable is cancelled once `stopped()`."""
        if not inspect.isawaitable(value):
            return value
        if self._loop:
            return asyncio.run_coroutine_threadsafe(_watch(value, stopped), self._loop).result()
        return asyncio.run(_watch(value, stopped))


async def _watch(awaitable: Awaitable[Any], stopped: Callable[[], bool]) -> Any:
    task = asyncio.ensure_future(awaitable)
    while not task.done() and not stopped():
        await asyncio.wait([task], timeout=_POLL_SEC)
    task.cancel()
    await asyncio.wait([task])
    if task.cancelled():
        raise ToolError("The call was stopped before it ended.")
    return task.result()
