"""Spreads Python's share of long work over the machine's cores."""

import gc
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar, cast

from shp_trace.core.errors import InputError

Piece = TypeVar("Piece")
Done = TypeVar("Done")

_MOST_WORKERS = 8
_ALONE_FIRST = 3  # Small input is done before a worker would have started.


def cores(most: int = _MOST_WORKERS) -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(most, usable or 1)


class _Shared:
    users = 0
    pool: Executor | None = None


_shared = _Shared()


@contextmanager
def shared_workers() -> Iterator[None]:
    """Let each `mapped` within use the workers that the first one started."""
    _shared.users += 1
    try:
        yield
    finally:
        _shared.users -= 1
        if not _shared.users and (pool := _shared.pool):
            _shared.pool = None
            pool.shutdown(cancel_futures=True)


def start_workers(workers: int) -> None:
    """Within `shared_workers`, start them now. That costs least before DuckDB has connected."""
    if not _shared.pool:
        _shared.pool = _new_pool(workers)
        _shared.pool.submit(int)


def mapped(work: Callable[[Piece], Done], pieces: Iterable[Piece], workers: int) -> Iterator[Done]:
    """Like `map`, in order, and with only a few pieces in memory at a time.

    A worker imports the main module afresh, which a user's script may not expect. So only the
    command line asks for more than one. They begin before the first result is asked for.
    """
    results = _mapped(work, pieces, workers)
    next(results)
    return cast(Iterator[Done], results)


def _mapped(
    work: Callable[[Piece], Done], pieces: Iterable[Piece], workers: int
) -> Iterator[Done | None]:
    """Give None once the first pieces are sent, and then the results."""
    rest = iter(pieces)
    first = [] if workers < 2 else list(islice(rest, _ALONE_FIRST + 1))
    if len(first) <= _ALONE_FIRST:
        yield None
        yield from map(work, chain(first, rest))
        return
    here = [] if _shared.pool else [first.pop(0) for _ in range(_ALONE_FIRST)]
    try:
        with shared_workers():
            pool = _shared.pool = _shared.pool or _new_pool(workers)
            sent = (pool.submit(work, piece) for piece in chain(_emptying(first), rest))
            waiting: deque[Future[Done]] = deque(islice(sent, 2 * workers))
            yield None
            yield from map(work, _emptying(here))  # While the workers start.
            while waiting:
                waiting.extend(islice(sent, 1))
                yield waiting.popleft().result()
    except BrokenExecutor as error:
        raise InputError("A worker process was killed, perhaps for want of memory.") from error


def _emptying(pieces: list[Piece]) -> Iterator[Piece]:
    while pieces:
        yield pieces.pop(0)


def _new_pool(workers: int) -> Executor:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A fork need not import anything again, but is unsafe beside threads such as DuckDB's.
    start = "fork" if _is_only_thread() else "spawn"
    return ProcessPoolExecutor(workers, get_context(start), _serve_parent)


def _is_only_thread() -> bool:
    """Only Linux says. The thread of pyarrow's allocator is made to bear a fork."""
    with suppress(OSError):
        names = [path.read_bytes() for path in Path("/proc/self/task").glob("*/comm")]
        return len(names) - names.count(b"jemalloc_bg_thd\n") == 1
    return False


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
