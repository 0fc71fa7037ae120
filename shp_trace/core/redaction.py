"""Replaces secrets in text with `[redacted:NAME]`."""

from __future__ import annotations

import hmac
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from shp_trace.core.errors import InputError

MIN_ENV_LENGTH = 8  # A shorter value would match ordinary words.

_PEM = "-----{} (?:[A-Z0-9]+ )*PRIVATE KEY-----"
_BASE64URL = "[A-Za-z0-9_-]"
_NOT_A_MARK = r"""(?:[^;"'\s\[]|\[(?:[^r]|r[^e]|re[^d]))"""

# In the order applied, and in the syntax that Python and RE2 share, so that SQL can look for the
# same secrets. None matches its own mark. Where a pattern has a group, only that is the secret.
BUILT_IN = {
    "github-token": r"\bgh[pousr]_[A-Za-z0-9]{36,}\b",
    "aws-access-key-id": r"\b(?:AKIA|ASIA|AGPA|AIDA|AROA|AIPA|ANPA|ANVA)[A-Z0-9]{16}\b",
    "pem-private-key": rf"{_PEM.format('BEGIN')}[\s\S]*?{_PEM.format('END')}",
    "jwt": rf"\beyJ{_BASE64URL}{{5,}}\.{_BASE64URL}{{5,}}\.{_BASE64URL}{{5,}}",
    "url-credentials": r'://([^/\s:@"\[]*:[^/\s"]+)@',
    "connection-string-password": (
        rf"""(?:\b|_)(?i:password|pwd)[ \t]*=[ \t]*({_NOT_A_MARK}[^;"'\r\n]*)"""
    ),
}

# Once a pattern has failed at the start of such a stretch, it fails all through it. Stepping over
# the stretch keeps Python's backtracking search linear.
_DEAD_ENDS = {
    "pem-private-key": rf"|(?P<skip>{_PEM.format('BEGIN')}[\s\S]*)",
    "jwt": rf"|(?P<skip>\beyJ{_BASE64URL}*)",
}
_HINT = re.compile("gh[pousr]_|A[KSGIRN][IPDOV]A|-----BEGIN |eyJ|@|=")  # Most text has none.
# For RE2: cheap, and true of every line of JSON that holds a secret, even behind its escapes.
SECRET_HINT = (
    r"gh[pousr]_|A[KSGIRN][IPDOV]A[A-Z0-9]{16}|PRIVATE KEY|eyJ|:\\?/\\?/[^\s\x22]*@"
    r"|[Pp][Ww][Dd]|[Pp][Aa][Ss][Ss][Ww][Oo][Rr][Dd]|\\u00[2-7]"
)
_RULE = re.compile(r"\s*([\w.-]+)\((.+)\)\s*", re.DOTALL)
_SALT = os.urandom(16)


def _mark_built_in(name: str, match: re.Match[str]) -> str:
    if match.lastgroup == "skip":
        return match[0]
    start, end = match.span(match.lastindex or 0)
    text = match.string
    return f"{text[match.start() : start]}[redacted:{name}]{text[end : match.end()]}"


def _mark_custom(name: str, match: re.Match[str]) -> str:
    return match[0] and f"[redacted:{name}]"


_BUILT_IN_STEPS = [
    partial(re.compile(pattern + _DEAD_ENDS.get(name, ""), re.ASCII).sub, mark)
    for name, pattern in BUILT_IN.items()
    for mark in [partial(_mark_built_in, name)]
]


def secrets_in(value: Any, found: set[str]) -> Any:
    """Redact a JSON value by the built-in kinds, and add each kind that it held to `found`."""
    if isinstance(value, str):
        if _HINT.search(value):
            for name, step in zip(BUILT_IN, _BUILT_IN_STEPS, strict=True):
                if (redacted := step(value)) != value:
                    found.add(name)
                    value = redacted
        return value
    if isinstance(value, dict):
        return {key: secrets_in(item, found) for key, item in value.items()}
    return [secrets_in(item, found) for item in value] if isinstance(value, list) else value


def _compile(rule: str) -> Callable[[str], str]:
    # The messages leave out the pattern, which may spell a secret.
    if not (parts := _RULE.fullmatch(rule)):
        raise InputError(r"Write a redaction rule as Name(regex), such as Ticket(TKT-\d+).")
    try:
        return partial(re.compile(parts[2]).sub, partial(_mark_custom, parts[1]))
    except re.error as error:
        raise InputError(f"The redaction rule {parts[1]} is not a regex: {error}.") from None


@dataclass(frozen=True, init=False, repr=False)
class RedactionPolicy:
    """The built-in kinds, `rules` written as `Name(regex)`, and the values of `env` variables."""

    rules: tuple[str, ...]
    env: tuple[str, ...]

    def __init__(self, rules: Iterable[str] = (), env: Iterable[str] = ()) -> None:
        for name, given in (("rules", rules), ("env", env)):
            texts = [given] if isinstance(given, str) else given
            object.__setattr__(self, name, tuple(dict.fromkeys(texts)))
        self._custom_steps  # noqa: B018 - a bad rule is refused now, not at its first use.

    @cached_property
    def _custom_steps(self) -> list[Callable[[str], str]]:
        return [_compile(rule) for rule in self.rules]

    def redact(self, text: str) -> str:
        """Give `text` with each secret replaced by a mark that names its kind."""
        if self.env:
            # Whole values go first, longest first: one that was partly marked would be missed.
            values = {os.environ.get(name, ""): name for name in self.env}
            for value in sorted(values, key=len, reverse=True):
                if len(value) >= MIN_ENV_LENGTH:
                    text = text.replace(value, f"[redacted:env-{values[value]}]")
        if _HINT.search(text):
            for built_in in _BUILT_IN_STEPS:
                text = built_in(text)
        for custom in self._custom_steps:
            text = custom(text)
        return text

    def redact_all(self, value: Any) -> Any:
        """Redact each text in a JSON-like value. Do it before encoding: escapes hide secrets."""
        if isinstance(value, str):
            return self.redact(value)
        if isinstance(value, Mapping):
            return {self.redact_all(key): self.redact_all(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact_all(item) for item in value]
        return value

    def __or__(self, other: RedactionPolicy) -> RedactionPolicy:
        """Give a policy that redacts all that either does."""
        return RedactionPolicy(self.rules + other.rules, self.env + other.env)

    def describe(self) -> list[str]:
        """Give a guard's text for each rule and variable. None shows a pattern or a value."""
        return [
            *(f"redact:{rule.partition('(')[0].strip()}#{_tag(rule)}" for rule in self.rules),
            *(f"redact:env:{name}" for name in self.env),
        ]

    def __repr__(self) -> str:
        return f"RedactionPolicy({', '.join(self.describe())})"


def _tag(rule: str) -> str:
    # Salted, because a plain hash would let a short secret be guessed.
    return hmac.digest(_SALT, rule.encode(errors="replace"), "sha256")[:6].hex()
