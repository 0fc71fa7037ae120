"""A script that runs one command and then ends every process that the command started.

It stops the command when its own standard input closes. That is how the host ends a call, and
it also happens when the host is killed. With --relay, the command gets that input, and a moment
to end by itself. It runs isolated, so it imports nothing of ours.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from queue import SimpleQueue

_GRACE_SEC = 1.0

if sys.platform == "win32":
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = ctypes.c_void_p

    def _adopt_descendants() -> object:
        job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
        this_process = ctypes.c_void_p(-1)
        if not _kernel.AssignProcessToJobObject(job, this_process):
            raise ctypes.WinError(ctypes.get_last_error())
        return job

    def _end_descendants(job: object, command: int, status: int) -> None:
        _kernel.TerminateJobObject(job, status)

else:
    _PR_SET_CHILD_SUBREAPER = 36

    def _adopt_descendants() -> object:
        # Orphans then become our children, even those that left the command's process group.
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        return None

    def _end_descendants(job: object, command: int, status: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(command, signal.SIGKILL)
        while children := _children():
            for pid in children:
                os.kill(pid, signal.SIGKILL)
            for pid in children:
                os.waitpid(pid, 0)

    def _children() -> list[int]:
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError, IndexError):
                parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
                if int(parent) == os.getpid():
                    found.append(int(process.name))
        return found


def _relay(command: subprocess.Popen[bytes]) -> None:
    """Pass on the input until it ends. A queue lets us see that end though the command hangs."""
    chunks: SimpleQueue[bytes] = SimpleQueue()

    def write() -> None:
        assert command.stdin
        with contextlib.suppress(OSError), command.stdin as pipe:
            while chunk := chunks.get():
                pipe.write(chunk)
                pipe.flush()

    threading.Thread(target=write, daemon=True).start()
    with contextlib.suppress(OSError):
        while chunk := os.read(0, 65536):
            chunks.put(chunk)
    chunks.put(b"")
    time.sleep(_GRACE_SEC)


def main(arguments: list[str]) -> int:
    """Give the command's exit status; 128 plus the signal, if one ended it."""
    job, relays = _adopt_descendants(), arguments[0] == "--relay"
    stdin = subprocess.PIPE if relays else subprocess.DEVNULL
    try:
        command = subprocess.Popen(arguments[relays:], stdin=stdin, start_new_session=True)
    except OSError as error:
        print(error, file=sys.stderr if relays else sys.stdout)
        return 126
    if relays:
        signal.signal(signal.SIGTERM, lambda *_: command.kill())

    def stop_when_told() -> None:
        if relays:
            _relay(command)
        else:
            os.read(0, 1)
        command.kill()

    threading.Thread(target=stop_when_told, daemon=True).start()
    status = command.wait()
    _end_descendants(job, command.pid, status)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
