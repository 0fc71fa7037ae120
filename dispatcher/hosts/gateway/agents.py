"""A program's agents as a tree: each is admitted at its first call, and ends with the run."""

from __future__ import annotations

import secrets
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from dispatcher.base.cancellation import Cancellation
from dispatcher.base.errors import Stop
from dispatcher.base.limits import MAX_AMOUNT
from dispatcher.budget.ledger import Ask
from dispatcher.hosts.gateway.callers import GEMINI_ANSWER, Caller, Spawn
from dispatcher.hosts.tree import Tree
from dispatcher.recording.recorder import Author, RecordedSpan
from dispatcher.run.state import AgentState
from shp_trace.core.money import to_usd

MAX_AGENTS = 100_000
_REMEMBERED = 64  # Agents whose last request is kept, for a closer bound on their next.
_UNUSED = ("allow", "deny", "profile", "api_base", "include_content")
_LOADS_TOOLS = ("ToolSearch", "tool_search")


@dataclass(eq=False)
class Agent:
    """What is known of one agent. A child that was refused has no `state`."""

    id: str | None
    name: str
    parent: Agent | None = None
    title: str | None = None
    state: AgentState | None = None
    tools: set[str] = field(default_factory=set)
    nano: int = 0
    unknown_nano: int = 0
    calls: int = 0
    leanings: set[str] = field(default_factory=set)
    """Which ways its prices may be off."""
    refused_calls: int = 0
    stop: Stop | None = None
    """Why its latest call was refused, if it was."""
    failed: bool = False
    """Whether its latest call got no whole answer."""
    last_ns: int = 0
    outcome: str | None = None

    @property
    def depth(self) -> int:
        if self.state:
            return self.state.account.depth
        return self.parent.depth + 1 if self.parent else 0

    def refuse(self, stop: Stop) -> None:
        # A copy, since a raised one keeps the request in memory.
        self.stop = type(stop)(stop.code, stop.reason, asked=stop.asked, limit=stop.limit)
        self.refused_calls += 1

    def offer(self, tools: Collection[str]) -> None:
        """Add a request's tools. One that loads others stands for any tool."""
        self.tools.update(tool for tool in tools if tool and tool != GEMINI_ANSWER)
        if not self.tools.isdisjoint(_LOADS_TOOLS):
            self.tools.add("*")


class ProgramTree(Tree):
    """A tree whose root is the program. Only the loop's thread may use its agents."""

    titles = True

    def _start(self) -> None:
        self.root = Agent(None, self.name)
        self.agents = [self.root]
        """Each comes after its parent."""
        self._by_id: dict[str, Agent] = {}
        self._recent: OrderedDict[AgentState, None] = OrderedDict()
        super()._start()
        self.root.state = self.agent_state

    def agent(
        self,
        caller: Caller | None,
        tools: Collection[str],
        spawn_of: Callable[[str | None], Spawn | None],
    ) -> Agent:
        """Give a request's agent. `spawn_of` finds how a new one was asked for, under a parent."""
        agent = self._by_id.get(caller.id) if caller else self.root
        if agent is None:
            assert caller
            parent = self._parent_of(caller)
            spawn = spawn_of(parent.id)
            name = caller.name or (spawn and spawn.name) or "sub-agent"
            title = spawn.title if spawn and self.titles else None
            agent = self._admit(Agent(caller.id, name, parent, title), tools)
        agent.offer(tools)
        if agent.state:
            self._recent[agent.state] = None
            self._recent.move_to_end(agent.state)
            if len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)[0].meter.forget()
        return agent

    def _parent_of(self, caller: Caller) -> Agent:
        id = caller.parent
        # A parent that only hands out work makes no call. A coding agent's root has, and is not
        # among the children.
        if id and id != caller.id and id not in self._by_id and caller.name == caller.id:
            return self._admit(Agent(id, id, self.root), ())
        return self._by_id.get(id or "", self.root)

    def _admit(self, agent: Agent, tools: Collection[str]) -> Agent:
        assert agent.parent and agent.id
        if len(self.agents) > MAX_AGENTS:
            raise Stop("fan_out", f"One run can have {MAX_AGENTS:,} agents.")
        if (parent := agent.parent.state) is None:
            assert agent.parent.stop
            raise agent.parent.stop.with_traceback(None)
        tree, above = parent.tree, parent.span.live.context
        author = Author(secrets.token_hex(16), parent.author.redaction, parent.run_id)
        ask = Ask(Cancellation(parent.account.cancellation), None, None, None, True, False, None)
        data = self._identity(agent)
        self.agents.append(agent)
        self._by_id[agent.id] = agent
        tree.dispatches += 1
        try:
            account = tree.ledger.admit(parent.account, ask)
        except Stop as stop:
            agent.stop, agent.outcome = stop, stop.outcome
            data |= _told(agent) | {"costUSD": 0, "unknownUSD": 0, "iterations": 0}
            RecordedSpan(tree.recorder, author, "subagent.final", data, above).end()
            return agent
        agent.offer(tools)
        agent.last_ns = account.started_ns
        state = agent.state = AgentState(
            tree=tree,
            account=account,
            author=author,
            capability=parent.capability,
            task_owner=author.run_id,
            folder=parent.folder,
            model=None,
            project=parent.project,
        )
        data |= self._held(agent) | {"allowanceUSD": to_usd(account.allowance_nano)}
        data |= {"metered": True, "folder": self.folder.as_posix(), "project": self.project}
        state.span = RecordedSpan(
            tree.recorder, author, "subagent.start", data, above, account.started_ns
        )
        return agent

    def _identity(self, agent: Agent) -> dict[str, Any]:
        named = {"agent": agent.name, "agentId": agent.id, "description": agent.title}
        return named | {"depth": agent.depth}

    def _held(self, agent: Agent) -> dict[str, Any]:
        models = (f"model:{name}" for name in self.capability.models)
        grants = frozenset([*models, *(f"tool:{name}" for name in agent.tools)])
        return {"grants": grants, "guards": frozenset()}

    def _opening(self, root: AgentState) -> dict[str, Any]:
        opening = super()._opening(root) | self._held(self.root) | {"gated": False}
        if self.limits.max_duration_sec == MAX_AMOUNT:
            del opening["deadline"]
        return {name: value for name, value in opening.items() if not _is_unset(name, value)}

    def unused_settings(self) -> list[str]:
        """Name what the config has that a user might think applies."""
        if (config := self._config) is None:
            return []
        unused = [name for name in _UNUSED if getattr(config, name)]
        return unused + ["grants.tools"] * (config.grants.tools is not None)

    def end_children(self) -> None:
        """Write each child's final record, dated at the last work in its subtree."""
        for agent in reversed(self.agents[1:]):
            if (state := agent.state) is None:
                continue
            assert agent.parent
            ledger, account = state.tree.ledger, state.account
            ledger.close(account)
            agent.outcome = _outcome(agent)
            agent.parent.last_ns = max(agent.parent.last_ns, agent.last_ns)
            data = self._identity(agent) | _told(agent) | self._held(agent)
            data |= {"costUSD": to_usd(account.settled_nano), "iterations": account.iterations}
            data |= {"unknownUSD": to_usd(account.unknown_nano), "toolCallCount": state.tool_calls}
            data["durationMs"] = (agent.last_ns - account.started_ns) // 10**6
            state.span.write("subagent.final", data, agent.last_ns)
            state.span.end()
            ledger.release(account)

    def end_root(self, outcome: str) -> None:
        """Say how the program ended. A refusal of its own last call outranks that."""
        broken = self.agent_state.tree.recorder.broken
        self.root.outcome = "failed" if broken else _outcome(self.root, outcome)

    def _closing(self, error: BaseException | None) -> dict[str, Any]:
        closing = super()._closing(error) | self._held(self.root)
        return closing | _told(self.root) if self.root.outcome else closing


def _is_unset(name: str, value: object) -> bool:
    return name.startswith("max") and name != "maxTotalUSD" and value == MAX_AMOUNT


def _outcome(agent: Agent, otherwise: str | None = None) -> str:
    if agent.stop:
        return "failed" if agent.stop.outcome == "refused" else agent.stop.outcome
    return otherwise or ("failed" if agent.failed else "completed")


def _told(agent: Agent) -> dict[str, Any]:
    told = {"outcome": agent.outcome, "refusedCalls": agent.refused_calls or None}
    told |= {name: agent.outcome == name for name in ("refused", "cancelled")}
    names: Iterable[str] = ("code", "reason", "asked", "limit") if agent.stop else ()
    return told | {name: getattr(agent.stop, name) for name in names}
