"""Reads a policy file: TOML with the config's keys, or Claude Code's settings."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from hashlib import sha256
from pathlib import Path
from typing import Any

from shp_trace.analysis.policy import claude_settings
from shp_trace.analysis.policy.policy import LIMITS, Policy
from shp_trace.core.errors import InputError
from shp_trace.core.rules import Rule
from shp_trace.core.tool_policy import profile_named, under_profile

MAX_BYTES = 2**20
MAX_AMOUNT = 10**9
KEYS = ("allow", "deny", "profile", "limits", "grants")
# A dispatcher's config may serve as a policy. These keys of it forbid nothing.
CONFIG_KEYS = """api api_base api_key_env model prices events state folder project principal labels
    include_content redact redact_env default_agent agents agents_folder projects functions
    mcp_servers""".split()
GRANTS, CONFIG_GRANTS = ("models", "tools"), ("projects", "targets", "private_network")
# Each takes a string whole, so that nothing in one is changed.
_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)\*/")
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")


class _Fault(Exception):
    """Its arguments are the key or the text to point at, and what is wrong."""


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Read and check a policy. An error names the file, the line and the nearest right spelling."""
    text = _text(path)
    try:
        if text.lstrip().startswith(("{", "//", "/*")):
            policy = _from_settings(_settings(text), Path(path))
        else:
            policy = _from_toml(tomllib.loads(text, parse_float=Decimal))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except _Fault as fault:
        raise InputError(f"{path}{_line_of(fault.args[0], text)}: {fault.args[1]}") from None
    notes = tuple(f"{path}: {note}" for note in policy.notes)
    return replace(policy, notes=notes, name=str(path), sha256=sha256(text.encode()).hexdigest())


def _text(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path}: a policy may hold {MAX_BYTES:,} bytes.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot read the policy: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save the policy as UTF-8.") from None


def _settings(text: str) -> Mapping[str, Any]:
    """Read JSON that may have comments and trailing commas. Its lines keep their numbers."""
    for extra in _COMMENT, _LAST_COMMA:
        text = extra.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    return _table({"the settings": json.loads(text)}, "the settings")


def _line_of(word: str, text: str) -> str:
    spellings = "|".join(map(re.escape, (word, json.dumps(word, ensure_ascii=False)[1:-1])))
    as_value = rf"""["'](?:{spellings})["']"""
    as_key = rf"^(?:[^\"'#]*[\[.{{,\s])?(?:{spellings})\s*[=.\]]"
    for number, line in enumerate(text.split("\n"), 1):
        if not line.lstrip().startswith("#") and re.search(f"{as_value}|{as_key}", line):
            return f":{number}"
    return ""


def _from_toml(tables: Mapping[str, Any]) -> Policy:
    _check_keys(tables, "", [*KEYS, *CONFIG_KEYS])
    grants, limits = _table(tables, "grants"), _table(tables, "limits")
    _check_keys(grants, "grants.", GRANTS + CONFIG_GRANTS)
    _check_keys(limits, "limits.", LIMITS)
    rules = tuple(
        _rule(text, key) for key in ("allow", "deny") for text in _texts(tables, key) or ()
    )
    closed = frozenset(rule.kind for rule in rules if not rule.deny)
    if "profile" in tables:
        try:
            rules, closed = under_profile(profile_named(str(tables["profile"])), rules)
        except InputError as error:
            raise _Fault("profile", str(error)) from None
    notes = [f"grants.{key} is not judged by a policy." for key in CONFIG_GRANTS if key in grants]
    amounts = {name: _limit(name, value) for name, value in limits.items()}
    models, tools = _texts(grants, "models"), _texts(grants, "tools")
    if not (rules or closed or amounts) and models is None and tools is None:
        notes.append("this policy forbids nothing.")
    return Policy(rules, closed, amounts, models, tools, tuple(notes))


def _from_settings(settings: Mapping[str, Any], path: Path) -> Policy:
    if "permissions" not in settings:
        near = difflib.get_close_matches("permissions", settings, 1)
        hint = f" It has {near[0]!r}." if near else ""
        raise _Fault(
            near[0] if near else "{",
            f"a policy in JSON is Claude Code's settings, and this has no 'permissions'.{hint}",
        )
    permissions = _table(settings, "permissions")
    for key in permissions.keys() - set(claude_settings.LISTS):
        # Claude Code gains keys often, so only what looks like a slip is refused.
        if difflib.get_close_matches(key.lower(), claude_settings.LISTS, 1, 0.7):
            _check_keys([key], "permissions.", claude_settings.LISTS)
    lists = {key: _texts(permissions, key) or () for key in claude_settings.LISTS}
    return claude_settings.carried_over(lists, path)


def _check_keys(given: Collection[str], prefix: str, known: Collection[str]) -> None:
    homes = {name: f"limits.{name}" for name in LIMITS} | {key: f"grants.{key}" for key in GRANTS}
    spellings = ({} if prefix else homes) | {key: prefix + key for key in known}
    for key in given:
        if key in known:
            continue
        if prefix and key in KEYS and prefix != "permissions.":
            hint = f"Move {key} above [{prefix[:-1]}]: a key belongs to the table before it."
        elif near := difflib.get_close_matches(key.lower(), spellings, 1):
            hint = f"Did you mean {spellings[near[0]]}?"
        else:
            hint = f"The keys are {', '.join(known if prefix else KEYS)}."
        raise _Fault(key, f"there is no key {prefix}{key}. {hint}")


def _table(tables: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    table = tables.get(key, {})
    if not isinstance(table, dict):
        raise _Fault(key, f"{key} must be a table of keys and values.")
    return table


def _texts(table: Mapping[str, Any], key: str) -> tuple[str, ...] | None:
    if (texts := table.get(key)) is None:
        return None
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise _Fault(key, f'{key} must be a list of texts, as in ["a", "b"].')
    return tuple(texts)


def _rule(text: str, key: str) -> Rule:
    try:
        rule = Rule.parse(text, None)
    except InputError as error:
        raise _Fault(text, f"in {key}, {error}") from None
    return replace(rule, deny=True) if key == "deny" else rule


def _limit(name: str, value: object) -> Decimal:
    is_count = not name.endswith(("_usd", "_sec"))
    try:
        number = Decimal(str(value))
        if 0 <= number <= MAX_AMOUNT and not (is_count and number % 1):
            return number
    except InvalidOperation:
        pass
    kind = "a whole number" if is_count else "a number"
    raise _Fault(name, f"limits.{name} must be {kind} from 0 to {MAX_AMOUNT:,}, not {value}.")
