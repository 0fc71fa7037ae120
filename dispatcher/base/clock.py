"""The time that a tree's deadline checks and its records share."""

import threading
import time

TICK_NS = 100  # A record's time has no finer digits.


class Clock:
    """Never gives a time twice or runs back, so that records show the true order of events."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._offset = time.time_ns() - time.monotonic_ns()
        self._last = 0

    def now(self) -> int:
        """Give nanoseconds since 1970. Setting the system's clock back delays no deadline."""
        now = max(time.time_ns(), self._offset + time.monotonic_ns())
        with self._lock:
            self._last = max(now - now % TICK_NS, self._last + TICK_NS)
            return self._last
