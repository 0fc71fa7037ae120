"""Carries the permission rules of Claude Code's settings.json over to ours."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from shp_trace.analysis.policy.policy import Policy, WholeCommand
from shp_trace.core.errors import InputError
from shp_trace.core.rules import Rule

LISTS = ("allow", "deny", "ask", "additionalDirectories")

_SYNTAX = re.compile(r"\s*([\w*-]+)(?:\((.*)\))?\s*", re.DOTALL)
_EDITORS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_KINDS = {"Bash": "Shell", "Read": "Read", "WebFetch": "Url"} | dict.fromkeys(_EDITORS, "Write")
# What Claude Code runs without a rule: reads of its own folder, commands that only read, and the
# wrappers that it looks through. Nobody lists these, so a list of allows is taken to hold them.
_FREE_COMMANDS = (
    """cat cd diff du echo find grep head ls pwd stat tail wc which nice nohup stdbuf
    time timeout xargs""".split()
    + [f"git {verb}" for verb in "blame diff log show status".split()]
)
_FREE = ["Read(**)", *(f"Shell({command})" for command in _FREE_COMMANDS)]


class _Lost(Exception):
    """A rule has no counterpart, for the reason given."""


def carried_over(lists: Mapping[str, Sequence[str]], path: Path) -> Policy:
    """Give the policy, with a note on each rule that it lacks or holds only in part."""
    rules: list[Rule] = []
    notes: list[str] = []
    closed, opened = set[str](), set[str]()
    for key in ("allow", "deny", "ask"):
        for text in lists[key]:
            try:
                found, whole_kind, remark = _carry(text, key == "deny", path)
            except (_Lost, InputError) as error:
                notes.append(f"the {key} rule {text} is not carried over: {error}")
                continue
            rules += found
            opened |= whole_kind
            closed |= {rule.kind for rule in found if key == "allow"}
            if remark or key == "ask":
                remark = remark or "counts as allowed, since a person was to decide."
                notes.append(f"the {key} rule {text} {remark}")
    free = [*_FREE, *(f"Read({folder.rstrip('/')}/**)" for folder in lists[LISTS[-1]])]
    rules += [Rule.parse(text, None) for text in free]
    # Most of its other tools need no rule, so allowing one says nothing of the rest.
    return Policy(tuple(rules), frozenset(closed - opened - {"Tool"}), notes=tuple(notes))


def _carry(text: str, deny: bool, path: Path) -> tuple[list[Rule], set[str], str]:
    """Give our rules for one of theirs, the kinds that it opens whole, and any remark on it."""
    if not (parts := _SYNTAX.fullmatch(text)):
        raise _Lost("it is not written as Tool or Tool(specifier).")
    tool, specifier = parts[1], (parts[2] or "*").strip()
    specifier = specifier.replace("\xa0*", " *")
    kind, sign = _KINDS.get(tool), "!" * deny
    if tool.startswith("mcp__") and specifier == "*":
        texts = [f"Mcp({tool.removeprefix('mcp__').replace('__', '/', 1)})"]
    elif specifier == "*" and kind and not deny:
        return [], {kind}, ""
    elif specifier == "*":
        texts = [f"Tool({name})" for name in (_EDITORS if tool == "Edit" else [tool])]
    elif kind == "Shell":
        return _command(specifier, sign)
    elif kind == "Url":
        texts = _domain(specifier)
    elif kind:
        texts = [f"{kind}({pattern})" for pattern in _paths(specifier, path)]
    else:
        raise _Lost(f"no access records what {tool} is given.")
    return [Rule.parse(sign + each, None) for each in texts], set(), ""


def _command(specifier: str, sign: str) -> tuple[list[Rule], set[str], str]:
    leading = re.sub(r"[ :]?\*$", "", specifier)
    if "*" in leading or not leading:
        raise _Lost("a Shell rule names leading words, with no wildcard among them.")
    if re.match(r"\w+=", leading):
        raise _Lost("a Shell rule starts at the program, after any variables.")
    rule = Rule.parse(f"{sign}Shell({leading})", None)
    if leading == specifier:
        return [WholeCommand(rule.kind, rule.pattern, rule.deny)], set(), ""
    is_partial = specifier == f"{leading}*" or leading.endswith(("/", "="))
    return [rule], set(), f"is carried over for whole words only, as {rule}." * is_partial


def _domain(specifier: str) -> list[str]:
    if not specifier.startswith("domain:"):
        raise _Lost("write WebFetch(domain:HOST).")
    if (host := specifier.removeprefix("domain:")) == "*":
        return ["Url(**)"]
    return [f"Url({scheme}://{host}/**)" for scheme in ("https", "http")]


def _paths(pattern: str, settings: Path) -> list[str]:
    """Their paths are those of .gitignore, with `//` for the root and `/` for the project."""
    if re.search(r"[\[\\]|^!", pattern):
        raise _Lost("a path here takes no [...], backslash or leading !.")
    pattern = pattern.rstrip("/") or "/**"
    if pattern.startswith("//"):
        drive = re.match(r"//([a-z])(/.*)", pattern)
        starts = [pattern[1:], *([f"{drive[1]}:{drive[2]}"] if drive else [])]
    elif pattern.startswith("/"):
        # The logs may come from another checkout, where the project is the working folder.
        home = settings.absolute().parent
        starts = [pattern[1:], *[f"{home.parent.as_posix()}{pattern}"] * (home.name == ".claude")]
    else:
        starts = [pattern if "/" in pattern or pattern == "~" else f"**/{pattern}"]
    return [each for start in starts for each in (start, f"{start}/**")[: 2 - start.endswith("**")]]
