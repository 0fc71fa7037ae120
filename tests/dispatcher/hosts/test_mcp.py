import asyncio
import signal

import pytest

from dispatcher.hosts import mcp
from tests.support.agents import records


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_server_starts_and_stops_on_a_loop_like_that_of_windows(monkeypatch, events, number):
    class Loop(asyncio.SelectorEventLoop):
        def add_signal_handler(self, *_):
            raise NotImplementedError

    async def is_signalled(_):
        handlers[number](number, None)
        await asyncio.sleep(60)

    handlers = {}
    monkeypatch.setattr(mcp, "_answer_calls", is_signalled)
    with asyncio.Runner(loop_factory=Loop) as runner, monkeypatch.context() as patch:
        patch.setattr(signal, "signal", handlers.__setitem__)
        assert runner.run(mcp.serve(mcp.Connection(events=events))) is True
    assert records(events, "tree.final")[0]["data"]["outcome"] == "cancelled"
