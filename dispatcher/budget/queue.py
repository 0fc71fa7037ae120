"""The line in which one parent's children wait for a slot."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_POLL_SEC = 0.25


class Queue:
    """Only the first in line waits at the ledger, whose every change would wake them all."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: deque[threading.Event] = deque()

    @contextmanager
    def turn(self, gave_up: Callable[[], bool]) -> Iterator[None]:
        """Enter once all who came earlier have left, or once there is no point in waiting."""
        mine = threading.Event()
        try:
            with self._lock:
                self._line.append(mine)
                self._line[0].set()
            while not (gave_up() or mine.wait(_POLL_SEC)):
                pass
            yield
        finally:
            with self._lock:
                self._line.remove(mine)
                if self._line:
                    self._line[0].set()
