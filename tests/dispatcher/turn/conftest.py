import sys

import pytest

from dispatcher.models import transport


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch, tmp_path):
    monkeypatch.setattr(transport, "BACK_OFF_SEC", 0.001)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def words(agent, events, prices):
    """The arguments of a `dispatch` on a test's own server."""

    def of(server, *more, prompt="Go."):
        flags = ["--api-base", server.url, "--model", "test-model", "--prices", prices]
        return ["dispatch", agent, prompt, *flags, "--events", events, *more]

    return of


@pytest.fixture
def command(words):
    return lambda *given: [sys.executable, "-m", "shp_trace", *map(str, words(*given))]
