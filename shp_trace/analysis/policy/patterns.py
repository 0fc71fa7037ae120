"""Rules as regular expressions, which SQL matches with what the records say.

They are written in what DuckDB's RE2 and Spark's Java share. The gate matches rules by code of its
own, and a test holds the two to the same verdicts.
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from shp_trace.analysis.policy.policy import WholeCommand
from shp_trace.core import globs, outlines
from shp_trace.core.resources import HOMES, home_of, is_anchored, is_windows, path_in
from shp_trace.core.rules import Rule

_BELOW = globs.parse("/**")
_ANYWHERE = globs.parse("**/")
_SURROGATES = re.compile("[\ud800-\udfff]")
# A word that is settled at run time, in an outline or in a whole command.
_COMPUTED = rf"[\w@%+=:,./-]*[^\w@%+=:,./' {outlines.DROPPED}-]"
_END = r"(?: |\z)"


class Pattern(NamedTuple):
    sure: str
    """Matches what the rule speaks of."""
    maybe: str | None = None
    """Matches what it might speak of, had more been recorded."""
    near: str | None = None
    """Matches an outline that has the rule's words in order."""
    needle: str = ""
    """Text without which none can match an absolute path or a command. It is quick to look for."""


def pattern_of(rule: Rule, folder: str | None, caseless: bool) -> Pattern:
    """Give a rule's pattern for an agent in `folder`. Windows is `caseless`."""
    if rule.kind == "Shell":
        found = _command(rule)
    elif rule.kind in ("Read", "Write"):
        found = _path(rule, folder)
    elif rule.kind == "Mcp":
        found = Pattern(rf"(?:{_glob(rule.pattern)}|{_glob(_cut_early(rule.pattern))})\z")
    else:
        found = Pattern(_glob(rule.pattern) + r"\z")
    caseless = rule.kind in ("Tool", "Mcp") or (caseless and rule.kind != "Url")
    start = "(?is)^" if caseless else "(?s)^"
    maybe, near = (part and f"{start}(?:{part})" for part in (found.maybe, found.near))
    return Pattern(f"{start}(?:{found.sure})", maybe, near, "" if caseless else found.needle)


def _glob(pattern: str) -> str:
    return _SURROGATES.sub("", globs.as_regex(pattern).removeprefix("(?s)"))


def _cut_early(tool: str) -> str:
    """OpenCode and Gemini CLI log SERVER_TOOL, which is read as if no server's name had a `_`."""
    server, _, name = tool.partition("/")
    first, cut, rest = re.sub("[. ]", "_", server).partition("_")
    return f"{first}/{rest}_{name}" if cut else tool


def _command(rule: Rule) -> Pattern:
    words = shlex.split(rule.pattern)
    name = outlines.name_of(words[0])
    program = re.escape(shlex.quote(words[0]))
    if rule.deny:
        named = rf"{re.escape(name)}(?:\.exe)?"
        program = f"(?:{program}|(?:[^ ']*/)?{named}|'(?:[^']*/)?{named}')"
    parts = [program, *(re.escape(shlex.quote(word)) for word in words[1:])]
    is_whole = isinstance(rule, WholeCommand)
    maybe = [f"{' '.join(parts[:n])} {_COMPUTED}" for n in range(1, len(parts) + is_whole)]
    kept = outlines.outline(words).removeprefix(shlex.quote(words[0]))
    if outlines.DROPPED in kept:
        maybe.append(program + re.escape(kept[: kept.index(outlines.DROPPED) + 1]))
    return Pattern(
        " ".join(parts) + (r"\z" if is_whole else _END),
        "|".join(maybe) or None,
        # One word alone, as `rm` in `git rm`, is too often something else.
        "(?:.* )?" + " (?:.* )?".join(parts) + _END if rule.deny and parts[1:] else None,
        "" if "'" in name else name,
    )


def _path(rule: Rule, folder: str | None) -> Pattern:
    """Where the folder is not known, relative paths start with `.`, as their subjects do."""
    written = rule.pattern
    path = path_in(folder, written)
    if path == _BELOW:
        return Pattern("")
    below = _BELOW if rule.deny and not path.endswith(_BELOW) else ""
    names = [name for name in re.split("[/\ud800-\udfff]", path) if name.strip(".~")]
    needle = names[-1] if names else ""
    if written == "~" or written.startswith("~/"):
        own = home_of(folder or "")
        homes = re.escape(own) if own and not rule.deny else f"{HOMES}|{_own_home()}"
        rest = path_in(None, written)[1:]
        return Pattern(rf"(?:~|{homes}){_glob(rest + below)}\z", r"\.", None, needle * bool(rest))
    if is_anchored(path):
        start = globs.split(path)[0]
        in_a_home = home_of(start) or start in ("/", "/home/", "/Users/") or is_windows(start)
        whole = path.rstrip("/") + below if below else path
        return Pattern(_glob(whole) + r"\z", r"[.~]" if in_a_home else r"\.", None, needle)
    inside = "" if path == "." else "/" + re.sub(r"^(?:\.\.(?:/|$))+", "", path)
    elsewhere = rf"[^.].*{_glob(inside.rstrip('/') + below)}\z|/{_glob(inside[1:] + below)}\z"
    relative = _glob((path if path.split("/")[0] == ".." else f".{inside}") + below) + r"\z"
    if rule.deny and path.startswith(_ANYWHERE):  # In any doubt, a deny matches.
        return Pattern(f"{relative}|{elsewhere}", None, None, needle)
    return Pattern(relative, elsewhere, None, needle)


def _own_home() -> str:
    return re.escape(Path.home().as_posix())
