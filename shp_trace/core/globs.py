"""Patterns with `*`, `?` and `**`, which can match one another as well as plain text.

A parsed pattern holds its wildcards as lone surrogates, which no path or URL contains. So a
folder with `*` in its name stays literal, and matching one pattern against another proves that
the first covers everything that the second does.
"""

import re
from functools import lru_cache

_ONE, _SOME, _DEEP = "\ud800", "\ud801", "\ud802"
_WILDCARD = re.compile(f"[{_ONE}{_SOME}{_DEEP}]")
_PARTS = re.compile(f"(?:^|(?<=/)){_DEEP}/|/{_DEEP}$|.", re.DOTALL)
_REGEX = {
    f"{_DEEP}/": "(?:.*/)?",
    f"/{_DEEP}": "(?:/.*)?",
    _DEEP: ".*",
    _SOME: f"[^/{_DEEP}]*",
    _ONE: f"[^/{_SOME}{_DEEP}]",
}


def parse(text: str) -> str:
    """Mark the wildcards in what a person typed."""
    text = re.sub(r"\*\*+(?:/\*\*+)*", _DEEP, text)
    return text.replace("*", _SOME).replace("?", _ONE)


def show(pattern: str) -> str:
    """Write a parsed pattern as a person would."""
    return pattern.replace(_DEEP, "**").replace(_SOME, "*").replace(_ONE, "?")


def split(pattern: str) -> tuple[str, str]:
    """Give the whole segments before the first wildcard, and the rest."""
    wildcard = _WILDCARD.search(pattern)
    cut = pattern.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(pattern)
    return pattern[:cut], pattern[cut:]


def matches(pattern: str, text: str) -> bool:
    """Say whether a parsed pattern covers all of `text`, which may be a parsed pattern too."""
    return _compiled(pattern).fullmatch(text) is not None


def as_regex(pattern: str) -> str:
    """Write a parsed pattern as a regular expression, to be matched whole."""
    return "(?s)" + "".join(_REGEX.get(part) or re.escape(part) for part in _PARTS.findall(pattern))


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(as_regex(pattern))
