"""The tool that fetches a URL. Every hop passes the Url rules and the private-address guard."""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import httpx2

from dispatcher.tools.addresses import checked_addresses
from dispatcher.tools.pages import page_text
from dispatcher.tools.tool import BuiltIn, Scope, ToolError
from shp_trace.core.access import Access, Denied, url_access
from shp_trace.core.version import __version__

MAX_REDIRECTS = 5
MAX_BODY_BYTES = 2 * 2**20
FETCH_SEC = 60.0
_SILENCE_SEC = 15.0


class _Hop:
    """One request, to the URL that the rules saw and an address that the guard saw."""

    def __init__(self, target: str, asked: str, scope: Scope) -> None:
        query = urlsplit(asked.strip()).query
        self.url = httpx2.URL(f"{target}?{query}" if query else target)
        self.host = self.url.raw_host.decode()
        self.addresses = checked_addresses(self.host, private_network=scope.private_network)

    @contextlib.contextmanager
    def get(self) -> Iterator[httpx2.Response]:
        headers = {"Host": self.url.netloc.decode(), "User-Agent": f"shp-trace/{__version__}"}
        # No proxy, which would look the name up again. A client for each hop, so that no cookie
        # or TLS connection passes between two hosts at one address.
        with httpx2.Client(trust_env=False, timeout=_SILENCE_SEC, headers=headers) as client:
            for address in self.addresses:
                url = self.url.copy_with(host=address)
                try:
                    with client.stream("GET", url, extensions={"sni_hostname": self.host}) as reply:
                        yield reply
                    return
                except (httpx2.ConnectError, httpx2.ConnectTimeout):
                    if address == self.addresses[-1]:
                        raise


class FetchUrl(BuiltIn):
    """Fetch an http or https URL with GET, and give its text."""

    url: str

    def needs(self, folder: Path) -> list[Access]:
        return [url_access(self.url)]

    def prepare(self, target: str, scope: Scope) -> Callable[[], str]:
        return partial(_fetch, _Hop(target, self.url, scope), scope)


def _fetch(hop: _Hop, scope: Scope) -> str:
    give_up = time.monotonic() + FETCH_SEC

    def check_time() -> None:
        if time.monotonic() > give_up or scope.stopped():
            raise ToolError("The fetch was stopped before it ended.")

    for _ in range(MAX_REDIRECTS + 1):
        check_time()
        try:
            with hop.get() as reply:
                if not reply.has_redirect_location:
                    return _text(reply, str(hop.url), check_time)
        except httpx2.HTTPError as error:
            raise ToolError(f"The fetch failed: {type(error).__name__}: {error}") from error
        hop = _redirected(urljoin(str(hop.url), reply.headers["location"]), scope)
    raise ToolError(f"The URL redirects more than {MAX_REDIRECTS} times.")


def _redirected(url: str, scope: Scope) -> _Hop:
    try:
        access = url_access(url)
        scope.check(access)
        return _Hop(access.target, url, scope)
    except Denied as denial:
        reason = f"The URL redirects to {urlsplit(url).hostname or 'no host'}. {denial.reason}"
        raise Denied(reason, denial.code) from denial


def _text(reply: httpx2.Response, url: str, check_time: Callable[[], None]) -> str:
    body = bytearray()
    for chunk in reply.iter_bytes():
        body += chunk
        check_time()
        if len(body) > MAX_BODY_BYTES:
            break
    text = body[:MAX_BODY_BYTES].decode(reply.encoding or "utf-8", errors="replace")
    if "\0" in text:
        raise ToolError(f"The reply is not text but {reply.headers.get('content-type', 'binary')}.")
    if reply.headers.get("content-type", "").lower().startswith("text/html"):
        text = page_text(text, url)
    if len(body) > MAX_BODY_BYTES:
        text += f"\n[Only the first {MAX_BODY_BYTES // 2**20} MiB were fetched.]"
    if not reply.is_success:
        raise ToolError(f"The server answered {reply.status_code}:\n{text}")
    return text
