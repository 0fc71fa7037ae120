"""A tool policy: one layer of allow and deny rules."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from shp_trace.core.access import OPERATOR, Access, Denied
from shp_trace.core.errors import InputError
from shp_trace.core.rules import KINDS, Rule

LEGACY, RESTRICTED = "Legacy", "RestrictedUnattended"
_PROFILES = {name.lower(): name for name in (LEGACY, RESTRICTED)}
_ALWAYS_COVERED = ("Read", "Write", "Shell")
_RESTRICTED_RULES = (Rule("Tool", "manage_todo_list"), Rule("Tool", "search_tools"))


def profile_named(name: str) -> str:
    """Give a profile's own spelling."""
    if name.lower() not in _PROFILES:
        raise InputError(f"{name!r} is not a profile. Use {LEGACY} or {RESTRICTED}.")
    return _PROFILES[name.lower()]


def under_profile(profile: str, rules: tuple[Rule, ...]) -> tuple[tuple[Rule, ...], frozenset[str]]:
    """Give the rules in force, and the kinds in which whatever matches no rule is denied."""
    if profile == RESTRICTED:
        return rules + _RESTRICTED_RULES, frozenset(KINDS)
    return rules, frozenset((*_ALWAYS_COVERED, *(rule.kind for rule in rules)))


class ToolPolicy:
    """Rules such as `Read(src/**)`, `!Read(.env)` and `Shell(git diff)`. It never changes.

    In a kind that the policy covers, a deny wins and no match denies. `Legacy`, the default
    profile, covers Read, Write, Shell and any kind that has a rule; `RestrictedUnattended` covers
    every kind. Relative paths start at `base`, by default the current folder.
    """

    def __init__(
        self,
        rules: Iterable[str] = (),
        *,
        profile: str | None = None,
        base: str | os.PathLike[str] | None = None,
    ) -> None:
        self._profile = None if profile is None else profile_named(profile)
        folder = Path(base or ".").resolve()
        texts = [rules] if isinstance(rules, str) else rules
        self._rules = tuple(dict.fromkeys(Rule.parse(text, folder) for text in texts))
        self._in_force, self._covered = under_profile(self.profile, self._rules)

    @property
    def profile(self) -> str:
        """`Legacy` or `RestrictedUnattended`."""
        return self._profile or LEGACY

    @property
    def rules(self) -> tuple[str, ...]:
        """The rules, with their paths resolved."""
        return tuple(map(str, self._rules))

    def describe(self) -> str:
        """Give the guard's text for the stream. Policies that differ have different texts."""
        body = {"profile": self.profile, "rules": sorted(self.rules)}
        return f"policy:{json.dumps(body, ensure_ascii=False, separators=(',', ':'))}"

    def __repr__(self) -> str:
        return f"ToolPolicy({list(self.rules)!r}, profile={self.profile!r})"

    def check(self, access: Access) -> str | None:
        """Give the rule that allows an access (None in a kind not covered), or raise `Denied`."""
        if access.kind not in self._covered:
            return None
        if access.kind == "Shell" and (operator := OPERATOR.search(access.target)):
            reason = f"The tool policy allows no {operator[0]!r} in a command, even in quotes."
            raise Denied(reason, "shell_operator")
        matching = [rule for rule in self._in_force if rule.matches(access)]
        if deny := next((rule for rule in matching if rule.deny), None):
            raise Denied(f"The rule {deny} denies this.", "policy_deny")
        if not matching:
            allowed = [str(r) for r in self._in_force if r.kind == access.kind and not r.deny]
            hint = f" It allows {', '.join(allowed)}." if allowed else ""
            reason = f"No {access.kind} rule of the tool policy allows this.{hint}"
            raise Denied(reason, "policy_no_match")
        return str(matching[0])

    def first_rule_outside(self, child: "ToolPolicy") -> str | None:
        """Give an allow rule of `child` that is not provably inside this policy, if it has one."""
        for rule in child._rules:
            if rule.deny or rule.kind not in self._covered or rule in self._rules:
                continue
            covering = [mine for mine in self._in_force if mine.covers(rule)]
            if not covering or any(mine.deny for mine in covering):
                return str(rule)
        return None

    def is_loosened_by(self, child: "ToolPolicy") -> bool:
        """Say whether `child` asks for a looser profile. One that names none asks for nothing."""
        return self._profile == RESTRICTED and child._profile == LEGACY
