"""Shows long work on a terminal, and nothing anywhere else."""

import sys
import threading
from types import TracebackType
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import rich.progress

_DELAY_SEC = 1.0  # Quick work shows nothing, and never imports rich.


class Progress:
    """One line on stderr that names the current step."""

    def __init__(self, show: bool = True) -> None:
        self._show = show and sys.stderr.isatty()
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._bar: rich.progress.Progress | None = None
        self._step = ""
        self._total: int | None = None
        self._done = 0

    def step(self, description: str, total: int | None = None) -> None:
        """Begin a step, of `total` units if that is known."""
        if not self._show:
            return
        with self._lock:
            self._step, self._total, self._done = description, total, 0
            if self._bar:
                self._bar.remove_task(self._bar.task_ids[0])
                self._bar.add_task(description, total=total)
            elif not self._timer:
                self._timer = threading.Timer(_DELAY_SEC, self._appear)
                self._timer.daemon = True
                self._timer.start()

    def advance(self, units: int) -> None:
        with self._lock:
            self._done += units
            if self._bar:
                self._bar.update(self._bar.task_ids[0], completed=self._done)

    def clear(self) -> None:
        """Take the line away before anything else is printed."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if self._bar:
                self._bar.stop()
            self._timer = self._bar = None

    def _appear(self) -> None:
        from rich import progress
        from rich.console import Console

        with self._lock:
            if self._timer is not threading.current_thread():
                return
            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(self._step, total=self._total, completed=self._done)
            self._bar.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.clear()
