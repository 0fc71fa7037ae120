"""Gathers what the dialects make of one span."""

import re
from collections.abc import Callable, Mapping
from fnmatch import translate
from functools import lru_cache

from msgspec import Struct

from shp_trace.readers.traces.dialects import DIALECTS
from shp_trace.readers.traces.facts import Facts
from shp_trace.readers.traces.span import Span

_USAGE = re.compile(r"(?:gen_ai|llm|ai|anthropic|openai)\.usage\.|llm\.token_count\.")
_COUNT = re.compile(r"(?<!max.)(?:input|prompt)[._]?tokens?(?:_?count)?$", re.IGNORECASE)
_REPEAT = re.compile(
    "|".join(translate(glob) for each in DIALECTS.values() for glob in each.repeats.split())
)
_SOURCES = [
    (key, fact)
    for each in DIALECTS.values()
    for fact, keys in each.names.items()
    for key in keys.split()
]
_ROLES = [pair for each in DIALECTS.values() for pair in each.roles.items()]
_PREFIXES = tuple(prefix for each in DIALECTS.values() for prefix in each.prefixes)
_NAMED = {key for key, _ in _SOURCES}
_READ = {*_NAMED, *dict(_ROLES), *(key for each in DIALECTS.values() for key in each.marks.split())}


class Plan(Struct, frozen=True, gc=False):
    """What to do with each span of one scope that has the same attributes. Few kinds recur."""

    sources: list[tuple[str, str]]
    """Attributes with their facts, the weakest first."""
    roles: list[tuple[str, Mapping[str, str]]]
    refiners: list[Callable[[Span, Facts], None]]
    unknown: list[str]
    """The usage attributes that no dialect knows."""
    foreign: list[str]
    """The attributes of no convention that look like a count of input."""
    dialect: str | None
    """The one whose advice fits."""


def facts_of(span: Span) -> tuple[Facts, Plan]:
    """May raise `BadNumber`."""
    given, name = span.attributes, span.name
    prefixes = _prefixes_of(name) if name.startswith(_PREFIXES) else ()
    plan = _plan_for(span.scope, prefixes, tuple(given))
    facts = {}
    for key, fact in plan.sources:
        if (value := given[key]) or value not in (None, ""):
            facts[fact] = value
    for key, roles in plan.roles:
        if role := roles.get(str(given[key]).lower()):
            facts["role"] = role
            break
    for refine in plan.refiners:
        refine(span, facts)
    return facts, plan


@lru_cache(256)
def _plan_for(scope: str, prefixes: tuple[str, ...], keys: tuple[str, ...]) -> Plan:
    """Some write an attribute for each message, so many lists of keys may share a plan."""
    return _plan(scope, prefixes, tuple(filter(_matters, keys)))


@lru_cache(2**14)
def _matters(key: str) -> bool:
    return key in _READ or _is_unknown(key) or _is_foreign(key)


def _is_unknown(key: str) -> bool:
    return bool(_USAGE.match(key)) and key not in _NAMED and not _REPEAT.match(key)


def _is_foreign(key: str) -> bool:
    return bool(_COUNT.search(key[-50:])) and key not in _READ and not _USAGE.match(key)


@lru_cache(256)
def _prefixes_of(name: str) -> tuple[str, ...]:
    return tuple(filter(name.startswith, _PREFIXES))


@lru_cache(1024)
def _plan(scope: str, prefixes: tuple[str, ...], keys: tuple[str, ...]) -> Plan:
    present = set(keys)
    spoken = {
        name: each
        for name, each in DIALECTS.items()
        if scope.startswith(each.scopes)
        or set(prefixes).intersection(each.prefixes)
        or present.intersection(each.marks.split())
    }
    advising = [name for name, each in spoken.items() if each.advice]
    return Plan(
        [pair for pair in reversed(_SOURCES) if pair[0] in present],
        [pair for pair in _ROLES if pair[0] in present],
        [each.refine for each in spoken.values() if each.refine],
        list(filter(_is_unknown, keys)),
        list(filter(_is_foreign, keys)),
        max(advising, key=lambda name: scope.startswith(spoken[name].scopes), default=None),
    )
