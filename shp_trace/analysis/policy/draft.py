"""Writes the least policy under which some logs pass, for a person to keep and edit."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import count

from shp_trace.analysis.policy import folders, judging
from shp_trace.analysis.policy.policy import Policy
from shp_trace.core import outlines
from shp_trace.core.errors import InputError
from shp_trace.core.money import digits
from shp_trace.core.rules import Rule
from shp_trace.core.text import counted
from shp_trace.core.tool_policy import RESTRICTED
from shp_trace.engine.model import Model

_WIDTH = 100
_MOST_OF_A_KIND = 8
_LIMITS = "max_total_usd max_child_usd max_depth max_fan_out max_concurrency".split()
# After these, the next word says what is run.
_RUNNERS = frozenset("run exec compose pip -m".split())
_HEAD = f'''\
# What these logs show, and no more. Relative paths start at each agent's working folder.
# The profile forbids whatever no rule allows. Without it, a kind with no rule is open.
profile = "{RESTRICTED}"

# A deny wins over any allow. For example:
# deny = ["Shell(git push)", "Read(**/.env)"]
'''

Group = list[str]
"""Rules that share a line."""


def draft(model: Model) -> tuple[str, list[str]]:
    """Give the policy as TOML, and a sentence on each thing that it cannot allow."""
    rows = model.rows(
        "SELECT access, resource, folder, CASE WHEN access = 'shell' THEN outline END AS outline, "
        "count(*) AS calls FROM accesses WHERE may_have_run AND access <> 'argument' "
        "GROUP BY 1, 2, 3, 4"
    )
    seen = defaultdict(list)
    for row in rows:
        seen[row["access"] if row["resource"] else None].append(row)
    tools = model.rows(
        "SELECT DISTINCT tool FROM tool_calls WHERE may_have_run AND access IS NULL AND tool <> ''"
    )
    sections: dict[str, Iterable[Group]] = {}
    for kind in ("Read", "Write"):
        paths = ((row["folder"], row["resource"]) for row in seen[kind.lower()])
        sections[kind] = [[pattern] for pattern in folders.patterns_for(paths)]
    sections["Shell"] = _commands(r["outline"] or shlex.quote(r["resource"]) for r in seen["shell"])
    origins = {"/".join(row["resource"].split("/")[:3]) for row in seen["url"]}
    sections["Url"] = ([f"{origin}/**"] for origin in sorted(origins))
    sections["Mcp"] = _servers(row["resource"] for row in seen["mcp"])
    sections["Tool"] = [sorted(_literal(row["tool"]) for row in tools)]
    notes: list[str] = []
    lines = [_HEAD, "allow = [", *_allowed(sections, notes), "]", *_models(model), *_limits(model)]
    if unsaid := sum(row["calls"] for row in seen[None]):
        notes.append(f"The logs do not say what was touched in {counted(unsaid, 'case')}.")
    return "\n".join(lines) + "\n", notes


def _allowed(sections: dict[str, Iterable[Group]], notes: list[str]) -> Iterator[str]:
    gap: list[str] = []
    for kind, groups in sections.items():
        lines = [line for group in groups for line in _packed(_rules(kind, group, notes))]
        if lines:
            yield from gap + lines
            gap = [""]


def _rules(kind: str, arguments: Group, notes: list[str]) -> Iterator[str]:
    for text in (f"{kind}({argument})" for argument in arguments):
        try:
            Rule.parse(text, None)
        except InputError as error:
            notes.append(f"Left out: {error}")
        else:
            yield text


def _packed(texts: Iterable[str]) -> list[str]:
    lines: list[str] = []
    for item in (f"{_quoted(text)}," for text in texts):
        if lines and len(lines[-1]) + len(item) < _WIDTH:
            lines[-1] += f" {item}"
        else:
            lines.append(f"    {item}")
    return lines


def _quoted(text: str) -> str:
    """Write a TOML string in which no character can act on a terminal."""
    plain = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in plain)


def _literal(name: str) -> str:
    return name.replace("*", "?")


def _commands(seen: Iterable[str]) -> Iterator[Group]:
    by_program: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    unsure = set()
    for outline in set(seen):
        words = re.findall(r"""(?:'[^']*'|"'"|[^ ])+""", outline)
        if words[1:2] == [outlines.UNKNOWN]:
            unsure.add(words[0])  # No rule can be sure of it, and none is widened for it.
        else:
            by_program[words[0]].add(tuple(_leading(words)))
    for program in sorted(by_program.keys() | unsure):
        found = by_program[program] or {(program,)}
        if len(found) > 2 * _MOST_OF_A_KIND:
            found = {words[:2] for words in found}
        kept = (w for w in found if not any(w[:n] in found for n in range(1, len(w))))
        yield sorted(map(" ".join, kept))


def _leading(words: list[str]) -> list[str]:
    """Give the program with the words that say what it does."""
    name = outlines.name_of(words[0])
    known = next((n for n, word in enumerate(words) if n and outlines.DROPPED in word), len(words))
    inner = outlines.wrapped_at(words)
    if inner is not None and inner < known:
        return words[:inner] + _leading(words[inner:])
    size = 1 + outlines.SUBCOMMANDS.get(name, name.startswith("python") and words[1:2] == ["-m"])
    while 1 < size < known and words[size - 1] in _RUNNERS and not words[size].startswith("-"):
        size += 1
    return words[: min(size, known)]


def _servers(tools: Iterable[str]) -> Iterator[Group]:
    by_server = defaultdict(set)
    for tool in map(_literal, tools):
        by_server[tool.partition("/")[0]].add(tool)
    for server, own in sorted(by_server.items()):
        yield [f"{server}/*"] if len(own) > _MOST_OF_A_KIND else sorted(own)


def _models(model: Model) -> list[str]:
    rows = model.rows("SELECT DISTINCT model FROM charges WHERE model IS NOT NULL ORDER BY 1")
    names = _packed(row["model"] for row in rows)
    return ["", "[grants]", "models = [", *names, "]"] if names else []


def _limits(model: Model) -> list[str]:
    judging.apply_limits(model, Policy(limits=dict.fromkeys(_LIMITS, Decimal(10**9))))
    rows = model.rows(
        "SELECT s.name, max(s.reached) AS peak FROM limit_steps s "
        "JOIN all_lineage a ON s.holder_id = a.agent_id "
        "WHERE a.trace_id IS NULL OR a.trace_id IN (SELECT trace_id FROM trees_in_scope) "
        "GROUP BY s.name"
    )
    peaks = {row["name"]: row["peak"] for row in rows}
    lines = [
        f"{name} = {_round_amount(peak)}  # The most was ${digits(peak)}."
        if name.endswith("_usd")
        else f"{name} = {int(peak)}"
        for name in _LIMITS
        if (peak := peaks.get(name))
    ]
    return ["", "[limits]", *lines] if lines else []


def _round_amount(usd: Decimal) -> int:
    amounts = (first * 10**power for power in count() for first in (1, 2, 5))
    return int(next(amount for amount in amounts if amount >= usd))
