"""What an agent may do (grants) and what it runs under (guards)."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from dispatcher.capability.guards import DecisionControl, ExecutionContract
from shp_trace.core.errors import InputError
from shp_trace.core.redaction import RedactionPolicy
from shp_trace.core.tool_policy import ToolPolicy

ANY = "*"
ORDINARY_REACH = ("files", "terminal", "browsing", "mcp", "user_tools")
SPECIAL_REACH = ("private_network", "unredacted")
DELEGATION_TOOLS = frozenset({"invoke_agent", "list_agents"})  # The `delegate` grant gives these.

# Each set of names, and the kind of grant that it stands for.
KINDS = {
    "tools": "tool",
    "reach": "reach",
    "models": "model",
    "projects": "project",
    "targets": "target",
}


@dataclass(frozen=True, kw_only=True)
class Capability:
    """Grants and guards. In a set of names, `*` is any name and an empty set is none."""

    tools: Collection[str] = (ANY,)
    reach: Collection[str] = ORDINARY_REACH
    models: Collection[str] = (ANY,)
    projects: Collection[str] = ()
    targets: Collection[str] = ()
    backend: str | None = None
    delegate: bool = True
    policies: Sequence[ToolPolicy] = ()
    """The root's first, like `controls`."""
    controls: Sequence[DecisionControl] = ()
    contract: ExecutionContract | None = None
    redaction: RedactionPolicy = field(default_factory=RedactionPolicy)

    def __post_init__(self) -> None:
        for name in KINDS:
            object.__setattr__(self, name, names(name, getattr(self, name)))
        object.__setattr__(self, "tools", frozenset(self.tools) - DELEGATION_TOOLS)
        for name, kind in (("policies", ToolPolicy), ("controls", DecisionControl)):
            guards = getattr(self, name)
            if not isinstance(guards, Sequence) or not all(isinstance(g, kind) for g in guards):
                raise InputError(f"Give {name} as a list of {kind.__name__} objects.")
            object.__setattr__(self, name, tuple(guards))
        if not isinstance(self.contract, ExecutionContract | None):
            raise InputError("Give contract as an ExecutionContract.")
        if not isinstance(self.redaction, RedactionPolicy):
            raise InputError("Give redaction as a RedactionPolicy.")
        known = ORDINARY_REACH + SPECIAL_REACH
        if unknown := sorted(set(self.reach).difference(known)):
            raise InputError(f"There is no reach {unknown[0]!r}. Choose from {', '.join(known)}.")
        if self.backend is not None:
            object.__setattr__(self, "backend", checked_address(self.backend))

    @classmethod
    def read_only(cls, folder: str | os.PathLike[str] = ".") -> Capability:
        """Give a capability to read `folder` and to call the host's own functions, and no more."""
        return cls(reach=("files", "user_tools"), policies=[ToolPolicy(["Read(**)"], base=folder)])

    def narrow(
        self,
        *,
        policy: ToolPolicy | None = None,
        control: DecisionControl | None = None,
        redaction: RedactionPolicy | None = None,
        **changes: Any,
    ) -> Capability:
        """Give this capability with guards added and fields changed, to ask for a child.

        Nothing is checked here. A dispatch refuses a change that widens, and records that.
        """
        added: dict[str, Any] = {
            "policies": [*self.policies, *filter(None, [policy])],
            "controls": [*self.controls, *filter(None, [control])],
            "redaction": self.redaction | redaction if redaction else self.redaction,
        }
        return replace(self, **(added | changes))

    @cached_property
    def grants(self) -> frozenset[str]:
        """Each grant as the stream records it, such as `tool:read_file` or `delegate`."""
        texts = {f"{kind}:{name}" for part, kind in KINDS.items() for name in getattr(self, part)}
        if self.backend:
            texts.add(f"backend:{self.backend}")
        if self.delegate:
            texts.add("delegate")
        return frozenset(texts)

    @cached_property
    def guards(self) -> frozenset[str]:
        """Each guard as the stream records it: text that tells it from any other."""
        texts = [policy.describe() for policy in self.policies]
        texts += [control.describe() for control in self.controls]
        if self.contract:
            texts.append(self.contract.describe())
        return frozenset(texts + self.redaction.describe())

    def allows(self, grant: str) -> bool:
        """Say whether this holds `grant`, by name or through `KIND:*`."""
        return grant in self.grants or f"{grant.partition(':')[0]}:{ANY}" in self.grants


def names(what: str, given: Collection[str]) -> frozenset[str]:
    """Check a set of names. One string is an error, since it would be read letter by letter."""
    listed = isinstance(given, Collection) and not isinstance(given, str)
    if listed and all(isinstance(name, str) and name for name in given):
        return frozenset(given)
    raise InputError(f"Give {what} as a list of names, not {given!r}.")


def checked_address(backend: str) -> str:
    """Check a backend's address, and give it with no slash at its end."""
    # The messages leave out the address, which may hold a credential.
    try:
        url = urlsplit(backend)
    except ValueError:
        url = urlsplit("")
    if url.scheme not in ("http", "https") or not url.hostname:
        raise InputError("A backend is an http or https address, such as http://localhost:8080/v1.")
    if "@" in url.netloc or url.query or url.fragment:
        raise InputError(
            "A backend's address is recorded, so it takes no user, password or query. "
            "Put the key in the environment."
        )
    return backend.rstrip("/")
