import os
import sys

import pytest

from dispatcher import Capability, Limits, Tree
from dispatcher.models import transport
from tests.support.agents import write_agent, write_prices
from tests.support.gated import Bench
from tests.support.receivers import isolate


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(transport, "BACK_OFF_SEC", 0.001)
    isolate(monkeypatch)
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def agent(tmp_path):
    return write_agent(tmp_path)


@pytest.fixture
def events(tmp_path):
    return tmp_path / "events.jsonl"


@pytest.fixture
def prices(tmp_path):
    return write_prices(tmp_path)


@pytest.fixture
def new_tree(tmp_path, events, prices):
    """Make a tree with a stream and prices. Arguments that start with `max_` are its limits."""

    def make(**options):
        limits = {name: options.pop(name) for name in list(options) if name.startswith("max_")}
        usual = {"events": events, "prices": prices, "folder": tmp_path}
        return Tree(limits=Limits(**limits), **usual | options)

    return make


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


@pytest.fixture
def turn(new_tree, agent):
    """Run one child on the built-in turn, against a test's own server."""

    def run(server, child=None, **options):
        options = {"capability": Capability(backend=server.url), "model": "test-model"} | options
        with new_tree(**options) as tree:
            result = tree.dispatch(agent, "Go.", **child or {})
        assert tree.held_usd == 0
        return result

    return run
