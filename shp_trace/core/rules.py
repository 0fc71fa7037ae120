"""One rule of a tool policy, in ShellPilot's syntax: `Kind(argument)`, or `!Kind(argument)`."""

import difflib
import os
import re
import shlex
import sys
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PurePath

from shp_trace.core import globs
from shp_trace.core.access import OPERATOR, Access, Denied, url_access, words
from shp_trace.core.errors import InputError

KINDS = ("Read", "Write", "Shell", "Url", "Mcp", "Tool")
# What other programs call the same kinds.
_OTHER_NAMES = {"Bash": "Shell", "Edit": "Write", "Webfetch": "Url", "Fetch": "Url"}
_SYNTAX = re.compile(r"\s*(!?)\s*(\w+)\s*\(\s*(\S.*?)\s*\)\s*")


@dataclass(frozen=True)
class Rule:
    """A parsed rule. Paths in `pattern` are absolute, with links resolved."""

    kind: str
    pattern: str
    deny: bool = False

    @classmethod
    def parse(cls, text: str, base: Path | None) -> "Rule":
        """Read a rule whose relative paths start at `base`, or say what is wrong with it.

        With no `base` a path stays as it was written, for a log from another place or machine.
        """
        found = _SYNTAX.fullmatch(text) if isinstance(text, str) else None
        if not found or (kind := found[2].capitalize()) not in KINDS:
            raise InputError(
                f"{text!r} is not a rule. Write Kind(argument), such as 'Read(src/**)' or "
                f"'Shell(git diff)'; the kinds are {', '.join(KINDS)}.{_nearest(str(text))}"
            )
        try:
            return cls(kind, _pattern(kind, found[3], base), deny=bool(found[1]))
        except (ValueError, Denied) as error:
            raise InputError(f"The rule {text!r} cannot be used: {error}") from error

    def __str__(self) -> str:
        return f"{'!' * self.deny}{self.kind}({globs.show(self.pattern)})"

    def matches(self, access: Access) -> bool:
        """Say whether the rule speaks of this access. In any doubt, a deny does."""
        if access.kind != self.kind:
            return False
        if self.kind == "Shell":
            leading = self._words(self.pattern)
            return self._words(access.target)[: len(leading)] == leading
        patterns, targets = [self.pattern], [access.target]
        if self.deny and access.alias:
            targets.append(access.alias)
        if self.deny and self.kind in ("Read", "Write"):
            # Whoever denies `secrets` or `vault-*` means what is in such a folder too.
            patterns.append(self.pattern.rstrip("/") + globs.parse("/**"))
        return any(globs.matches(self._fold(p), self._fold(t)) for p in patterns for t in targets)

    def covers(self, other: "Rule") -> bool:
        """Say whether this rule provably matches all that `other` allows."""
        return self.matches(Access(other.kind, other.pattern))

    def _words(self, command: str) -> list[str]:
        program, *arguments = words(self._fold(command))
        if self.deny:
            program = PurePath(program).name.removesuffix(".exe")
        return [program, *arguments]

    def _fold(self, text: str) -> str:
        # A Mac's disk may or may not tell cases apart, so there only denies ignore case.
        caseless = os.name == "nt" or (sys.platform == "darwin" and self.deny)
        if self.kind in ("Tool", "Mcp") or (caseless and self.kind != "Url"):
            return unicodedata.normalize("NFC", text).casefold()
        return text


def _nearest(text: str) -> str:
    """Offer the rule that was probably meant."""
    if not (parts := re.fullmatch(r"\s*(!?)\s*(\w+)[\s(:\[]+(\S.*?)[\s)\]]*", text)):
        return ""
    for name in difflib.get_close_matches(parts[2].capitalize(), [*KINDS, *_OTHER_NAMES], 1):
        kind = _OTHER_NAMES.get(name, name)
        argument = _leading(parts[3]) if kind == "Shell" else parts[3]
        if kind == "Url" and argument.startswith("domain:"):
            argument = f"https://{argument.removeprefix('domain:')}/**"
        return f" Did you mean '{parts[1]}{kind}({argument})'?"
    return ""


def _leading(command: str) -> str:
    return OPERATOR.split(command)[0].rstrip(" :*")


def _pattern(kind: str, argument: str, base: Path | None) -> str:
    if kind in ("Read", "Write"):
        return _path_pattern(argument, base)
    if kind == "Url":
        return _url_pattern(argument)
    if kind == "Shell":
        argument = argument.replace("\xa0", " ")  # As it is pasted from a page.
        if OPERATOR.search(argument) or words(argument)[-1].endswith("*"):
            meant = f" Did you mean 'Shell({_leading(argument)})'?" if _leading(argument) else ""
            raise ValueError(
                f"give only the command's leading words, with no operator or wildcard.{meant}"
            )
        return shlex.join(words(argument))
    return globs.parse(f"{argument}/*" if kind == "Mcp" and "/" not in argument else argument)


def _path_pattern(argument: str, base: Path | None) -> str:
    literal, rest = globs.split(globs.parse(argument.replace("\\", "/")))
    if ".." in rest.split("/"):
        raise ValueError("'..' cannot follow a wildcard.")
    if base is None:
        return literal + rest
    return (Path(os.path.realpath(base / Path(literal).expanduser())) / rest).as_posix()


def _url_pattern(argument: str) -> str:
    if argument in ("**", "http://**", "https://**"):
        return globs.parse(argument)
    if "?" in argument or "#" in argument:
        raise ValueError("rules do not see a URL's query or fragment.")
    if "://" not in argument:
        meant = f"https://{argument.removeprefix('domain:')}{'' if '/' in argument else '/**'}"
        raise ValueError(f"a URL starts with http:// or https://. Did you mean 'Url({meant})'?")
    scheme, _, host, path = url_access(argument).target.split("/", 3)
    # A wildcard in the host must not reach into the path: evil.test/.example.com is not a match.
    host = re.sub(r"\*+", "*", host)
    return globs.parse(f"{scheme}//{host}/{path}")
