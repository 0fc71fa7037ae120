"""Runs the program on our own terminal, and passes it the signals that only we were sent."""

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from shp_trace.core.errors import InputError

_FROM_KEYS = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED = (*_FROM_KEYS, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def located(name: str) -> str:
    """Give the file that a shell would run."""
    if path := shutil.which(name):
        return path
    raise InputError(f"Cannot run {name}: there is no such program.")


class Program:
    """It shares our process group, so keys and job control reach it as they would without us."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._process: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []

    @contextmanager
    def signals_passed(self) -> Iterator[None]:
        """In this block no signal ends us, so the stream gets its final records."""
        names = _PASSED if threading.current_thread() is threading.main_thread() else ()
        numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
        # One that is ignored, as under nohup, stays so for the program too.
        earlier: dict[int, Any] = {
            number: signal.signal(number, self._pass)
            for number in numbers
            if signal.getsignal(number) != signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _pass(self, number: int, frame: object) -> None:
        if self._process is None:
            self._early.append(number)
        elif not (signal.Signals(number).name in _FROM_KEYS and _has_the_terminal()):
            self._process.send_signal(number)

    def start(self, words: Sequence[str], env: Mapping[str, str]) -> None:
        try:
            # What our caller left open, such as `<(…)`, is for the program. Ours do not pass.
            self._process = subprocess.Popen(words, executable=self._path, env=env, close_fds=False)
        except OSError as error:
            raise InputError(f"Cannot run {words[0]}: {error.strerror}.") from error
        for number in self._early:
            self._process.send_signal(number)

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def wait(self) -> int:
        """Give the exit status, or minus the signal that ended the program."""
        assert self._process
        return self._process.wait()


def _has_the_terminal() -> bool:
    """If so, the terminal has sent the program the same signal."""
    if not hasattr(os, "tcgetpgrp"):
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
