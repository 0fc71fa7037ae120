"""The one law: a child's grants are within its parent's, and its guards include its parent's."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from dispatcher.base.definition import Definition
from dispatcher.base.errors import Refused
from dispatcher.capability.grants import ANY, DELEGATION_TOOLS, SPECIAL_REACH, Capability
from dispatcher.capability.names import BUILT_IN, CLAUDE_CODE_TOOLS

_KEEP = "Start from the parent's capability: parent.capability.narrow(...)."


def _attenuate(
    parent: Capability,
    definition: Definition,
    asked: Capability | None,
    tools: frozenset[str] | None,
    delegate: bool,
    functions: frozenset[str],
    built_in_turn: bool,
) -> Capability:
    """Apply the definition, then the caller's narrowing. Refuse whatever would widen."""
    asked = asked or parent
    aliases = CLAUDE_CODE_TOOLS if built_in_turn else {}

    def named(names: Iterable[str]) -> frozenset[str]:
        ours = (name if name in functions else aliases.get(name, name) for name in names)
        return frozenset(ours) - DELEGATION_TOOLS

    held = frozenset(parent.tools)
    if definition.tools is not None and ANY not in definition.tools:
        held = _within("tool", named(definition.tools), held)
    if denied := definition.disallowed_tools:
        # Grants cannot say "all but", so `*` becomes the tools that there are.
        every = held if ANY not in held else frozenset(BUILT_IN) | functions
        held = every - denied - {CLAUDE_CODE_TOOLS.get(name) for name in denied}
    for wanted in (None if asked.tools == parent.tools else asked.tools, tools):
        if wanted is not None:
            _within("tool", named(wanted), parent.tools)
            held = _within("tool", named(wanted), held, "its definition")
    _check_grants(parent, asked, delegate)
    _check_guards(parent, asked)
    models = frozenset(asked.models)
    if definition.models is not None and ANY not in definition.models:
        # The file lists what the agent can work with, and asks only for the one that is used.
        models = definition.models if ANY in models else definition.models & models
    return replace(asked, tools=held, models=models, delegate=delegate)


attenuate = lru_cache(maxsize=256)(_attenuate)  # mutmut passes over a decorated function.


def require(capability: Capability, kind: str, name: str | None) -> None:
    """Refuse a model, a project or a target that is not granted."""
    if name is not None and not capability.allows(f"{kind}:{name}"):
        _within(kind, {name}, getattr(capability, f"{kind}s"), "its parent or its definition")


def _within(
    kind: str, asked: Collection[str], held: Collection[str], holder: str = "its parent"
) -> frozenset[str]:
    if ANY not in held and (extra := sorted(set(asked).difference(held))):
        code = kind
        if kind == "reach":
            code = "grant" if extra[0] in SPECIAL_REACH else "switch_cleared"
        raise Refused(
            code,
            f"The child asked for the {kind} '{extra[0]}', which {holder} does not grant.",
            asked=" ".join(f"{kind}:{name}" for name in extra),
            limit=" ".join(f"{kind}:{name}" for name in sorted(held)) or "none",
        )
    return frozenset(asked)


def _check_grants(parent: Capability, asked: Capability, delegate: bool) -> None:
    _within("reach", asked.reach, parent.reach)
    for kind in ("model", "project", "target"):
        _within(kind, getattr(asked, f"{kind}s"), getattr(parent, f"{kind}s"))
    if asked.backend not in (None, parent.backend):
        reason = "The child asked for a different backend than its parent's."
        raise Refused("backend", reason, asked=asked.backend, limit=parent.backend or "none")
    if delegate and not parent.delegate:
        reason = "The child asked to delegate, which its parent may not."
        raise Refused("delegate", reason, asked="delegate", limit="none")


def _check_guards(parent: Capability, asked: Capability) -> None:
    _keeps("policy", "tool policy", parent.policies, asked.policies)
    for added in asked.policies[len(parent.policies) :]:
        for policy in parent.policies:
            if policy.is_loosened_by(added):
                reason = f"The child asked to loosen the profile {policy.profile}."
                raise Refused("profile", reason, asked=added.profile, limit=policy.profile)
            if rule := policy.first_rule_outside(added):
                reason = f"The child's rule {rule} is not provably inside its parent's policy."
                raise Refused("policy_rule", reason, asked=rule, limit=" ".join(policy.rules))
    _keeps("control", "decision control", parent.controls, asked.controls)
    _check_redaction(parent, asked)
    contracts = ([each.contract] if each.contract else [] for each in (parent, asked))
    _keeps("contract", "execution contract", *contracts)
    if asked.contract and not callable(asked.contract.execute):
        reason = "An execution contract is required, and none that can be called was handed down."
        raise Refused("contract_missing", reason, asked="none", limit="an execution contract")


def _keeps(code: str, noun: str, held: Sequence[object], asked: Sequence[object]) -> None:
    """The parent's guards must come first, and be the very same objects."""
    if tuple(asked[: len(held)]) == tuple(held):
        return
    fewer = all(guard in held for guard in asked)
    code, verb = (f"{code}_dropped", "run without") if fewer else (f"{code}_swapped", "swap")
    reason = f"The child asked to {verb} its parent's {noun}. {_KEEP}"
    raise Refused(code, reason, asked="none" if fewer else f"another {noun}", limit=f"the {noun}")


def _check_redaction(parent: Capability, asked: Capability) -> None:
    held, kept = parent.redaction, asked.redaction
    if not (lost := sorted(set(held.describe()).difference(kept.describe()))):
        return
    code = "redaction_env" if set(held.rules) <= set(kept.rules) else "redaction_rule"
    reason = f"The child asked to drop the redaction {lost[0].removeprefix('redact:')}. {_KEEP}"
    code = code if kept.describe() else "redaction_dropped"
    raise Refused(code, reason, asked="none", limit=" ".join(lost))
