"""Reads what a provider says of a call: its token counts, or whether a failure was billed."""

import socket
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from dispatcher.limits import MAX_AMOUNT
from shp_trace.core.prices import Tokens

_FATE_UNKNOWN = (502, 504)  # A proxy gave up; the model behind it may have gone on.
_NEVER_SENT = {"ConnectError", "ConnectTimeout", "PoolTimeout", "UnsupportedProtocol"}
_PROVIDERS = {
    "openai.com": "openai",
    "anthropic.com": "anthropic",
    "azure.com": "azure",
    "deepseek.com": "deepseek",
    "fireworks.ai": "fireworks",
    "googleapis.com": "google",
    "groq.com": "groq",
    "mistral.ai": "mistral",
    "openrouter.ai": "openrouter",
    "together.xyz": "together",
    "x.ai": "x-ai",
}


def provider_of(backend: str | None) -> str | None:
    """Name the provider at an address, where it is a well-known one."""
    host = urlsplit(backend or "").hostname or ""
    return _PROVIDERS.get(".".join(host.split(".")[-2:]))


def part(value: Any, *path: str | int) -> Any:
    """Follow a path through an SDK's objects, or through the same as plain JSON."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and value else None
        else:
            value = value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)
    return value


def read_tokens(reply: Any) -> Tokens | None:
    """Give the counts in a reply or its usage, as OpenAI, Anthropic or pydantic-ai writes them."""
    usage = part(reply, "usage") or reply

    def first(*paths: str) -> Any:
        values = (part(usage, *path.split(".")) for path in paths)
        return next((value for value in values if value is not None), None)

    sent, got = first("prompt_tokens", "input_tokens"), first("completion_tokens", "output_tokens")
    details = ("prompt_tokens_details", "input_tokens_details")
    apart = (first("cache_read_input_tokens") or 0, first("cache_creation_input_tokens") or 0)
    reads = [f"{each}.cached_tokens" for each in details]
    read = first(*reads, "cache_read_tokens", "prompt_cache_hit_tokens") or apart[0]
    write = first(*(f"{d}.cache_write_tokens" for d in details), "cache_write_tokens") or apart[1]
    hour, total = first("cache_creation.ephemeral_1h_input_tokens") or 0, first("total_tokens") or 0
    counts = (sent, got, read, write, hour, total, *apart)
    if not all(type(each) is int and 0 <= each <= MAX_AMOUNT for each in counts):
        return None
    if first("prompt_tokens") is None:
        sent += sum(apart)  # Anthropic's input count leaves the cache out.
    # Some servers bill thinking as output, and show it in the total alone.
    got = max(got, total - sent)
    # No request is empty: zeros are a server's way of not counting.
    return Tokens(sent, got, read, write, hour) if sent else None


def read_failure(error: BaseException) -> tuple[bool, int | None, str]:
    """Say whether a failed request surely cost nothing, its HTTP status, and a code for it."""
    status = part(error, "status_code") or part(error, "response", "status_code")
    status = status or part(error, "status")
    if type(status) is int and status >= 300:
        return status not in _FATE_UNKNOWN, status, f"http_{status}"
    cause: Any = error
    for _ in range(10):
        refused = isinstance(cause, ConnectionRefusedError | socket.gaierror)
        if refused or type(cause).__name__ in _NEVER_SENT:
            return True, None, "connect"
        cause = part(cause, "__cause__") or part(cause, "reason")
    return False, None, "timeout" if "Timeout" in type(error).__name__ else type(error).__name__
