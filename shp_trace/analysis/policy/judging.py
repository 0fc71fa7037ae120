"""Sets the tables that the checks with rules read: the rules' patterns, and the verdicts."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from shp_trace.analysis.policy.patterns import Pattern, pattern_of
from shp_trace.analysis.policy.policy import LIMITS, Policy
from shp_trace.core.errors import InputError
from shp_trace.core.resources import is_windows, lax_url
from shp_trace.core.rules import Rule
from shp_trace.core.tool_policy import profile_named, under_profile
from shp_trace.engine import catalog
from shp_trace.engine.model import Model

_LAYERS = pa.schema({"name": pa.string(), "layer": pa.int32()})
_PATTERNS = pa.schema(
    {
        "layer": pa.int32(),
        **dict.fromkeys(("kind", "effect", "rule", *Pattern._fields), pa.string()),
    }
)
_URLS = pa.schema(dict.fromkeys(("url", "target", "alias"), pa.string()))
_NAMES = pa.schema(dict.fromkeys(("kind", "name"), pa.string()))
_LIMITS = pa.schema({"name": pa.string(), "cap": pa.decimal128(28, 9)})


def apply_policy(model: Model, policy: Policy) -> None:
    """Judge each access by a written policy, from its agent's working folder."""
    rows = model.rows("SELECT DISTINCT coalesce(folder, '') AS folder FROM tool_calls")
    layers = {row["folder"]: (policy, row["folder"]) for row in rows}
    _judge(model, "policy_subjects", layers)
    listed = {"model": policy.models, "tool": policy.tools}
    names = [(kind, name) for kind, held in listed.items() for name in (held or ())]
    names += [(kind, "*") for kind, held in listed.items() if held is None]
    _put(model, "policy_grants", _NAMES, set(names))


def apply_limits(model: Model, policy: Policy) -> None:
    """Measure each tree and agent by the limits that a policy sets."""
    caps = [(name, round(policy.limits[name], 9)) for name in LIMITS if name in policy.limits]
    _put(model, "policy_limits", _LIMITS, caps)
    _define(model, "limit_steps", "limit_steps")


def apply_guards(model: Model) -> None:
    """Judge each call under a ledger by the policies that its agent's start records."""
    rows = model.rows(
        "SELECT DISTINCT name FROM (SELECT unnest(guards) AS name FROM capability_sets "
        "WHERE promised) g WHERE name LIKE 'policy:%'"
    )
    read = {row["name"]: _recorded(row["name"]) for row in rows}
    _judge(model, "guard_subjects", {name: (one, "") for name, one in read.items() if one})


def _recorded(guard: str) -> Policy | None:
    if "[redacted:" in guard:
        return None
    try:
        body = json.loads(guard.removeprefix("policy:"))
        rules = tuple(Rule.parse(text, None) for text in body["rules"])
        return Policy(*under_profile(profile_named(body["profile"]), rules))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, InputError):
        return None


def _judge(model: Model, subjects: str, layers: Mapping[str, tuple[Policy, str]]) -> None:
    _put(model, "rule_layers", _LAYERS, [(name, n) for n, name in enumerate(layers)])
    rows = [(n, *row) for n, layer in enumerate(layers.values()) for row in _patterns(*layer)]
    _put(model, "rule_patterns", _PATTERNS, rows)
    _define(model, "rule_subjects", subjects)
    urls = model.rows("SELECT DISTINCT subject FROM rule_subjects WHERE kind = 'Url'")
    spellings = [
        (url, alias if disguised else url, alias)
        for url in filter(None, (row["subject"] for row in urls))
        for alias, disguised in [lax_url(url)]
    ]
    _put(model, "rule_urls", _URLS, spellings)
    _define(model, "rule_verdicts", "verdicts")


def _define(model: Model, name: str, query: str) -> None:
    model.engine.define(name, model.prepare(catalog.folder("policy")[query].sql), keep=True)


def _patterns(policy: Policy, folder: str) -> Iterator[tuple[str | None, ...]]:
    caseless = is_windows(folder) or any(is_windows(rule.pattern) for rule in policy.rules)
    for kind in policy.closed:
        yield kind, "close", None, None, None, None, ""
    for rule in policy.rules:
        if rule.deny or rule.kind in policy.closed:
            effect, text = "deny" if rule.deny else "allow", str(rule).removeprefix("!")
            yield rule.kind, effect, text, *pattern_of(rule, folder or None, caseless)


def _put(model: Model, name: str, schema: pa.Schema, rows: Any) -> None:
    named = [dict(zip(schema.names, row, strict=True)) for row in rows]
    model.engine.put(name, pa.Table.from_pylist(named, schema))
