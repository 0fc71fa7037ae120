"""Spreads Python's share of long work over the machine's cores."""

import gc
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, islice
from typing import TypeVar

from shp_trace.core.errors import InputError

Piece = TypeVar("Piece")
Done = TypeVar("Done")

_MOST_WORKERS = 8
_ALONE_FIRST = 3  # Small input is done before a worker would have started.


def cores(most: int = _MOST_WORKERS) -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(most, usable or 1)


def mapped(work: Callable[[Piece], Done], pieces: Iterable[Piece], workers: int) -> Iterator[Done]:
    """Like `map`, in order, and with only a few pieces in memory at a time.

    A worker imports the main module afresh, which a user's script may not expect. So only the
    command line asks for more than one.
    """
    rest = iter(pieces)
    yield from map(work, rest if workers < 2 else islice(rest, _ALONE_FIRST))
    if more := list(islice(rest, 1)):
        yield from _pooled(work, chain(more, rest), workers)


def _pooled(work: Callable[[Piece], Done], pieces: Iterable[Piece], workers: int) -> Iterator[Done]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    waiting: deque[Future[Done]] = deque()
    try:
        # Not fork, which is unsafe beside DuckDB's threads.
        with ProcessPoolExecutor(workers, get_context("spawn"), _serve_parent) as pool:
            for piece in pieces:
                waiting.append(pool.submit(work, piece))
                if len(waiting) > 2 * workers:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
    except BrokenProcessPool as error:
        raise InputError("A worker process was killed, perhaps for want of memory.") from error


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it, even if it is killed."""
    from multiprocessing import parent_process

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    gc.set_threshold(50_000)  # A piece is many objects, and few cycles.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
