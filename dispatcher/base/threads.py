"""Blocking work for async callers."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


async def off_loop(work: Callable[[], T], stop: Callable[[], None] = lambda: None) -> T:
    """Do `work` on a thread. If the task is cancelled, call `stop`, see the work out, and raise."""
    # A thread of its own: work that waits for children could fill the loop's shared pool.
    pool = ThreadPoolExecutor(1, "shp-trace")
    done = asyncio.wrap_future(pool.submit(copy_context().run, work))
    pool.shutdown(wait=False)
    try:
        await asyncio.wait([done])
    except asyncio.CancelledError:
        stop()
        while not done.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([done])
        done.exception()  # Marks it as seen: the cancellation is what the caller must get.
        raise
    return done.result()
