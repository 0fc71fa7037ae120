import asyncio
import signal

import httpx2
import pytest
from starlette.responses import PlainTextResponse

from shp_trace.core.errors import InputError
from shp_trace.core.serving import is_from_browser, is_token, listen, serving


def test_an_app_is_served_quietly_and_signals_are_left_alone(capfd):
    async def visit():
        listener, before = listen(), signal.getsignal(signal.SIGTERM)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with (
            serving(PlainTextResponse("hello"), listener),
            httpx2.AsyncClient(trust_env=False) as client,
        ):
            reply = await client.get(url)
            assert signal.getsignal(signal.SIGTERM) is before
        assert listener.fileno() == -1
        return reply

    reply = asyncio.run(visit())
    assert (reply.text, set(reply.headers)) == ("hello", {"content-length", "content-type"})
    assert tuple(capfd.readouterr()) == ("", "")


def test_a_port_in_use_is_named():
    with listen() as first:
        port = first.getsockname()[1]
        with pytest.raises(InputError, match=f"Cannot listen on 127.0.0.1:{port}: .*in use"):
            listen(port=port)


def test_a_web_page_is_told_from_a_program():
    for host in ("127.0.0.1:4318", "localhost", "LOCALHOST:1", "[::1]:4318"):
        assert not is_from_browser({"host": host, "sec-fetch-mode": "cors"})
        assert is_from_browser({"host": host, "origin": "null"}, any_host=True)
        assert is_from_browser({"host": host, "sec-fetch-site": "cross-site"})
    for host in ("page.example:4318", "127.0.0.1.page.example", "localhost.example", "[", ""):
        assert is_from_browser({"host": host})
        assert not is_from_browser({"host": host}, any_host=True)


def test_only_the_token_is_the_token():
    assert is_token("sécret", "sécret")
    assert not any(is_token(given, "sécret") for given in (None, "", "séc", "secret", "\udc80"))
    assert not is_token("", "")
