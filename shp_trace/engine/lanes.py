"""Runs statements side by side. DuckDB uses one thread to plan each, and to run a small one."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from threading import Condition
from typing import Any


class InTurn(Executor):
    """Does each job as it is given."""

    def submit(self, job: Callable[..., Any], /, *args: Any, **named: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(job(*args, **named))
        return done


class Lanes:
    """Lets so many statements run at once, if they need one value of a setting that all share."""

    def __init__(self, count: int, set_to: Callable[[str], object]) -> None:
        self.count, self._set_to = count, set_to
        self._value, self._running, self._changed = "", 0, Condition()

    @contextmanager
    def taken(self, value: str) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(
                lambda: self._running < (self.count if value == self._value else 1)
            )
            if value != self._value:
                self._set_to(value)
                self._value = value
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()
                if self._value and not self._running:
                    self._value = ""
                    self._set_to("")
