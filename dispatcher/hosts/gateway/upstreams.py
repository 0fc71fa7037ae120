"""The three providers: where each one's calls go, and which of its paths may be relayed."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from dispatcher.capability.grants import checked_address
from dispatcher.models.chat import ChatApi
from dispatcher.models.embeddings import EmbeddingsWire
from dispatcher.models.gemini import GeminiWire
from dispatcher.models.messages import MessagesWire
from dispatcher.models.responses import ResponsesWire
from dispatcher.models.wire import Wire
from shp_trace.core.errors import InputError


class Provider(NamedTuple):
    """Its SDK reads the first of `variables`. Some frameworks let the others outrank that."""

    address: str
    variables: tuple[str, ...]
    keys: tuple[str, ...]


PROVIDERS = {
    "anthropic": Provider(
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    ),
    "openai": Provider(
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY", "CODEX_API_KEY"),
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_GEMINI_BASE_URL",),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    ),
}
KEY_VARIABLES = tuple(name for provider in PROVIDERS.values() for name in provider.keys)

_GEMINI = r"(/v1\w*)/models/([\w.-]+):"
_FREE_POSTS = re.compile(
    rf"/messages/count_tokens|/responses/input_tokens|/moderations|{_GEMINI}countTokens"
)


class Route(NamedTuple):
    """A path that is metered. `backend` is the address below which the wire's own paths lie."""

    api: str
    wire: Wire
    backend: str


class Upstream:
    """Where one provider's calls go. `named` is false for the provider's own address."""

    def __init__(self, name: str, address: str | None) -> None:
        self.name, self.named = name, address is not None
        try:
            self.address = checked_address(address or PROVIDERS[name].address)
        except InputError as error:
            raise InputError(f"The upstream for {name} cannot be used. {error}") from None
        url = urlsplit(self.address)
        self.origin = f"{url.scheme}://{url.netloc}"
        """What is recorded, since a path can hold a secret, as our own does."""
        if name == "anthropic":  # Its SDK adds /v1, and Vercel's expects it.
            self.address = self.address.removesuffix("/v1") + "/v1"
        self._routes = {
            wire.path: Route(api, wire, self.address)
            for api, wire in (
                ("messages", MessagesWire(self.address)),
                ("responses", ResponsesWire(self.address)),
                ("chat", ChatApi(self.address)),
                ("embeddings", EmbeddingsWire(self.address)),
            )
        }
        self.output_limits: dict[str, int] = {}
        """The most output that a model takes, where a rejection has told us."""

    def below(self, path: str) -> str:
        """Give a program's path as it goes below `address`."""
        return path if self.name == "gemini" else re.sub("^/v1(?=/|$)", "", path)

    def route(self, path: str) -> Route | None:
        """Give the way to meter a POST, if there is one."""
        if found := re.fullmatch(f"{_GEMINI}(generate|streamGenerate)Content", path):
            backend = self.address + found[1]
            return Route("gemini", GeminiWire(backend, found[2]), backend)
        return self._routes.get(re.sub(r"^/v1beta/openai(?=/chat/)", "", path))

    def wire(self, path: str) -> Wire:
        """Give the format in which to refuse a request, whatever its path."""
        if route := self.route(path):
            return route.wire
        if self.name == "gemini":
            return GeminiWire(self.address, "")
        return self._routes["/messages" if self.name == "anthropic" else "/responses"].wire


def is_free(method: str, path: str) -> bool:
    """Say whether a request is known to start no work that is billed."""
    if method == "POST":
        return bool(_FREE_POSTS.fullmatch(path))
    return method in ("GET", "HEAD", "DELETE")


def upstreams_of(given: Mapping[str, str], env: Mapping[str, str]) -> dict[str, Upstream]:
    """Take each address from `given`, or else from the variable that the program would read."""
    if unknown := sorted(given.keys() - PROVIDERS.keys()):
        raise InputError(f"There is no upstream {unknown[0]}. Choose from {', '.join(PROVIDERS)}.")
    return {
        name: Upstream(name, given.get(name) or next(filter(None, map(env.get, variables)), None))
        for name, (_, variables, _) in PROVIDERS.items()
    }
