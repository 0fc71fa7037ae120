"""A child's cancellation token, which also answers for those of its ancestors."""

from __future__ import annotations

import time
from typing import Protocol

POLL_SEC = 0.02


class Token(Protocol):
    """What a host cancels with, such as a `threading.Event`."""

    def is_set(self) -> bool: ...


class _Flag:
    """Takes no lock, so a signal handler may set it."""

    value = False

    def is_set(self) -> bool:
        return self.value


class Cancellation:
    """Set once it is, or once any token above it is. Setting it reaches descendants only."""

    def __init__(self, parent: Cancellation | None = None, token: Token | None = None) -> None:
        self._own = _Flag()
        given = () if token is None else (token,)
        self.tokens: tuple[Token, ...] = (*(parent.tokens if parent else ()), *given, self._own)

    def set(self) -> None:
        """Cancel this agent and its descendants."""
        self._own.value = True

    def is_set(self) -> bool:
        """Say whether this agent or an ancestor was cancelled."""
        return any(token.is_set() for token in self.tokens)

    def wait(self, seconds: float) -> bool:
        """Sleep until cancelled or for this long, and say whether it was cancelled."""
        until = time.monotonic() + seconds
        while not self.is_set() and (left := until - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SEC))
        return self.is_set()
