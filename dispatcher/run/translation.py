"""Puts the names in an agent file and an order into this tree's own, before the subset law."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from dispatcher.base.definition import Definition
from dispatcher.capability.claude_code import family_of, has_no_match, model_in
from dispatcher.capability.names import spelled_out
from dispatcher.models.bounds import provider_of
from dispatcher.run.state import AgentState


class Translation:
    """For one dispatch. An invoker of the host's own gets Claude Code's names as they are."""

    def __init__(self, parent: AgentState, built_in_turn: bool) -> None:
        self._parent, self._tree, self._built_in_turn = parent, parent.tree, built_in_turn
        self.notes: list[str] = []
        """What the caller should know of how the file was read."""

    def tools(self, names: Collection[str]) -> frozenset[str]:
        """Take a server's name for those of its tools that the parent has."""
        known = self._tree.mcp_tools.keys()
        # Where the parent has none of them, all are asked for, and refused.
        return spelled_out(spelled_out(names, known & set(self._parent.capability.tools)), known)

    def definition(self, definition: Definition) -> Definition:
        tools = None if definition.tools is None else self.tools(definition.tools)
        if self._built_in_turn:
            tools = tools and tools - self._unmatched(tools)
            if definition.unused_keys:
                keys = ", ".join(definition.unused_keys)
                self.notes.append(f"These keys of the agent file have no effect here: {keys}.")
        denied = spelled_out(definition.disallowed_tools, self._tree.mcp_tools)
        if (tools, denied) == (definition.tools, definition.disallowed_tools):
            return definition
        return replace(definition, tools=tools, disallowed_tools=denied)

    def _unmatched(self, tools: frozenset[str]) -> set[str]:
        ours = {*self._tree.functions, *self._tree.mcp_tools, *self._parent.capability.tools}
        if unmatched := set(filter(has_no_match, tools - ours)):
            names = ", ".join(sorted(unmatched))
            self.notes.append(f"These tools have no match here, and were left out: {names}.")
        return unmatched

    def model(self, name: str | None) -> str | None:
        """Give the model that a name stands for, such as `inherit` or `sonnet`."""
        inherited = self._parent.model
        if not (name := inherited if name in (None, "", "inherit") else name):
            return None
        if model := self._named(name):
            return model
        if inherited and not family_of(inherited):
            self.notes.append(f"No {name} model is known at this backend, so {inherited} was used.")
            return inherited
        return name

    def models(self, names: Iterable[str] | None) -> frozenset[str] | None:
        return None if names is None else frozenset(self._named(name) or name for name in names)

    def _named(self, name: str) -> str | None:
        if not (self._built_in_turn and (family := family_of(name))):
            return name
        tree, capability, inherited = self._tree, self._parent.capability, self._parent.model
        prices, provider = tree.pricing.prices, provider_of(capability.backend)
        if prices.rate(name, provider, at_ns=tree.ledger.clock.now()):
            return name  # A proxy's own name for a model, which the price file knows.
        on_claude = provider == "anthropic" or not inherited or "claude" in inherited
        on_claude = on_claude or bool(family_of(inherited))
        hosts = prices.hosts(provider or "anthropic") if on_claude else []
        listed = (model.id for host in hosts for model in host.models)
        return model_in(family, inherited, capability.models, listed)
