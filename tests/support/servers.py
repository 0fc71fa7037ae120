"""Starts a real server program on loopback, and ends it with all that it started."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port, folder, **variables):
    """Give the address of a server that takes --host and --port, once its /health answers."""
    url, flags = f"http://127.0.0.1:{port}", ["--host", "127.0.0.1", "--port", port]
    with started([*command, *flags], f"{url}/health", folder, **variables):
        yield url


@contextmanager
def started(command, health, folder, **variables):
    log = folder / "server.log"
    with log.open("wb") as out:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=os.environ | variables,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
    try:
        give_up = time.monotonic() + 300
        while not _is_healthy(health):
            assert process.poll() is None and time.monotonic() < give_up, log.read_text()
            time.sleep(0.25)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_healthy(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(url, trust_env=False).status_code == 200
    return False
