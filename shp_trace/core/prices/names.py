"""The spellings under which one model goes."""

import re

# `openai/`, `models/`, `openai:`, and Bedrock's `us.anthropic.`
_PREFIX = re.compile(
    r"^(?:[^/]+/|(?:openai|anthropic|azure|google-gla|google-vertex|bedrock):"
    r"|(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|cohere|openai|deepseek)\.)"
)
# A bare number is no version: claude-sonnet-4-5 is not claude-sonnet-4.
_SUFFIX = re.compile(r"(?:[-@]20\d\d-?\d\d-?\d\d|-v\d+:\d+|-v\d(?=@|$)|-0\d\d|[-@]latest)$")


def spellings(model: str) -> list[str]:
    """List a name as given, then less its date or version suffixes and its provider prefixes."""
    return [
        short for name in _peel(model.strip().lower(), _PREFIX) for short in _peel(name, _SUFFIX)
    ]


def _peel(name: str, layer: re.Pattern[str]) -> list[str]:
    names = [name]
    while len(names) < 5 and (shorter := layer.sub("", names[-1])) != names[-1]:
        names.append(shorter)
    return names
