"""The formats that the built-in turn speaks, by the name that `api` takes."""

from typing import NamedTuple

from shp_trace.core.errors import InputError


class Format(NamedTuple):
    """Where a format's own SDK looks for its key and its backend."""

    key_variable: str
    base_variable: str
    base: str


_OPENAI = Format("OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1")
FORMATS = {
    "chat": _OPENAI,
    "responses": _OPENAI,
    "anthropic": Format("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
}


def format_named(api: str) -> Format:
    """Give a format, or say which there are."""
    if api not in FORMATS:
        raise InputError(f"There is no api {api!r}. Choose from {', '.join(FORMATS)}.")
    return FORMATS[api]
