"""The two tools' schemas and handler, for the built-in turn and for any host's own loop."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from dispatcher.base.definition import load_definition
from dispatcher.base.limits import MAX_AMOUNT
from dispatcher.base.threads import off_loop
from dispatcher.capability.grants import ANY
from dispatcher.hosts.arguments import Arguments, parameters
from dispatcher.hosts.config import Agent, Config
from dispatcher.run.child import Child
from dispatcher.run.order import Order, Placement
from dispatcher.run.request import Invoker, Request
from dispatcher.run.result import Reply, Result, reply_fields
from dispatcher.run.state import AgentState, ChildState
from dispatcher.tools import wording
from shp_trace.core.errors import InputError
from shp_trace.core.json import to_json

Given = Mapping[str, Any] | str | None
Messages = Sequence[Mapping[str, Any]]

_DESCRIPTIONS = {
    "invoke_agent": (
        "Hand a task to a child agent and wait for its answer. The child can do no more than you "
        "can, and spends from the same budget. Several calls in one step run side by side."
    ),
    "list_agents": "List the agents, projects and targets that invoke_agent can use.",
}
_parameters = cache(parameters)


@dataclass(frozen=True)
class _Invocation:
    child: Child
    asked: Arguments
    message_id: str | None

    def reply(self, result: Result) -> Reply:
        told = reply_fields(result)
        if self.message_id:
            told["message_id"] = self.message_id
        for change in result.adjusted:
            name = change.argument.replace("max_iterations", "max_steps")
            own = {"argument": name, "asked": getattr(self.asked, name) or change.asked}
            told.setdefault("adjusted", []).append(change._asdict() | own)
        return Reply(to_json(told), result=result)


class DelegationTools:
    """The `Delegation` of one caller, a tree's root or a child."""

    def __init__(self, caller: AgentState, config: Config | None) -> None:
        self._caller, self._config = caller, config or Config()
        self._child = caller if isinstance(caller, ChildState) else None

    def schemas(self) -> list[dict[str, Any]]:
        none = {"type": "object", "properties": {}, "additionalProperties": False}
        takes = {"invoke_agent": copy.deepcopy(_parameters()), "list_agents": none}
        return [
            {"type": "function", "function": {"name": n, "description": d, "parameters": takes[n]}}
            for n, d in _DESCRIPTIONS.items()
        ]

    def call(
        self,
        name: str,
        arguments: Given = None,
        *,
        messages: Messages | None = None,
        invoker: Invoker | None = None,
        metered: bool = False,
    ) -> Reply:
        try:
            call = self._prepare(name, arguments, messages, invoker, metered)
            return call if isinstance(call, Reply) else call.reply(call.child.run(Request))
        except (ValueError, InputError) as error:
            return _unusable(error)

    async def acall(
        self,
        name: str,
        arguments: Given = None,
        *,
        messages: Messages | None = None,
        invoker: Invoker | None = None,
        metered: bool = False,
    ) -> Reply:
        try:
            prepare = partial(self._prepare, name, arguments, messages, invoker, metered)
            call = await off_loop(prepare)
            return call if isinstance(call, Reply) else call.reply(await call.child.arun(Request))
        except (ValueError, InputError) as error:
            return _unusable(error)

    def _prepare(
        self,
        name: str,
        arguments: Given,
        messages: Messages | None,
        invoker: Invoker | None,
        metered: bool,
    ) -> _Invocation | Reply:
        if name not in _DESCRIPTIONS:
            raise InputError(f"There is no tool {name!r}.")
        if not self._caller.capability.delegate:
            raise InputError("This agent does not have the grant delegate.")
        if name == "list_agents":
            return Reply(to_json(self._listing()))
        asked = Arguments.model_validate(wording.decode(arguments))
        if self._child:
            messages = self._child.messages if messages is None else messages
            if invoker is None:
                invoker, metered = self._child.order.invoker, self._child.order.metered
        visible = list(messages or ())
        path, root, placement = self._place(asked, visible)
        order = Order(
            invoker=invoker,
            metered=metered,
            tools=asked.tools,
            allow_delegation=asked.allow_delegation,
            model=asked.model,
            thinking=asked.thinking and min(asked.thinking, MAX_AMOUNT),
            max_iterations=asked.max_steps and min(asked.max_steps, MAX_AMOUNT),
            output_schema=asked.output_schema,
            description=asked.description,
            context=asked.context,
            evidence_refs=[ref.model_dump(exclude_none=True) for ref in asked.evidence_refs],
            conversation=visible if asked.context_mode == "continue" else (),
            task_id=asked.task_id,
            durable_task=bool(asked.idempotency_scope),
            root=root,
        )
        last = visible[-1] if visible else {}
        message_id = last.get("id") if last.get("role") == "assistant" else None
        child = Child(self._caller, path, asked.prompt, order, placement)
        return _Invocation(child, asked, message_id)

    def _place(self, asked: Arguments, visible: Messages) -> tuple[Path, Path, Placement]:
        """Find the definition and its root, and where the child is to work."""
        config, own = self._config, self._caller.project
        project = asked.project_id.lower() if asked.project_id else own
        moved = project != own
        if moved and project not in config.projects:
            raise InputError(f"There is no project {project}. See list_agents.")
        runtime_kind = asked.runtime_target_kind or ("project" if moved else None)
        target = self._target(project, asked, runtime_kind)
        source = self._target(project, asked, asked.source_target_kind)
        agent_id = asked.agent_id or self._own_id()
        root = config.targets[source] if source else config.home
        if agent := config.agents_in(root).get(agent_id or ""):
            path = root / agent.definition
            # The host wrote this path. In a target, a child may have made links.
            root = root if source else path.parent
        elif self._child and not asked.agent_id and not source:
            path = self._child.definition.path
            root = path.parent
        else:
            shown = root if self._caller.capability.allows(f"target:{source}") else config.home
            choices = ", ".join(config.agents_in(shown)) or "none, as the config lists no agents"
            raise InputError(f"Give an agent_id from list_agents. The choices are: {choices}.")
        folder = config.targets[target] if target else None
        where = (project if moved else None, target, folder, source)
        models = agent.models if agent else None
        return path, root, Placement(agent_id, models, *where, visible, True)

    def _target(self, project: str | None, asked: Arguments, kind: str | None) -> str | None:
        if kind is None:
            return None
        if (name := f"{project}/{asked.target(kind)}") not in self._config.targets:
            raise InputError(f"The project has no target {asked.target(kind)}. See list_agents.")
        return name

    def _own_id(self) -> str | None:
        """Give the id of the calling agent; for a host, that of the config's default agent."""
        home = self._config.home
        agents = self._config.agents_in(home)
        if not self._child:
            return self._config.default_agent or (next(iter(agents)) if len(agents) == 1 else None)
        path = self._child.definition.path
        same = (id for id, agent in agents.items() if (home / agent.definition).resolve() == path)
        return self._child.placement.agent_id or next(same, None)

    def _listing(self) -> dict[str, Any]:
        config, allows = self._config, self._caller.capability.allows
        agents = config.agents_in(config.home)
        targets = [name for name in config.targets if allows(f"target:{name}")]
        projects = [
            {
                "project_id": project,
                "current": project == self._caller.project,
                "targets": [
                    self._describe_target(t, agents) for t in targets if t.startswith(project)
                ],
            }
            for project in config.projects
            if allows(f"project:{project}")
        ]
        described = [self._describe(*each, config.home) for each in agents.items()]
        return {"agents": described, "projects": projects}

    def _describe_target(self, name: str, everywhere: Mapping[str, Agent]) -> dict[str, Any]:
        root = self._config.targets[name]
        there = self._config.agents_in(root).items()
        own = [self._describe(id, agent, root) for id, agent in there if id not in everywhere]
        said: dict[str, Any] = dict(zip(("kind", "id"), name.split("/")[1:], strict=False))
        return said | ({"agents": own} if own else {})

    def _describe(self, agent_id: str, agent: Agent, root: Path) -> dict[str, Any]:
        try:
            definition = load_definition(
                root / agent.definition, None if root == self._config.home else root
            )
        except InputError as error:
            return {"id": agent_id, "error": str(error)}
        lists = [m for m in (agent.models, definition.models) if m is not None and ANY not in m]
        limited = {"tools": definition.tools, "models": lists[0] & lists[-1] if lists else None}
        said = {"id": agent_id, "name": definition.name, "description": definition.description}
        if definition.output_schema:
            said["output_schema"] = json.loads(definition.output_schema.text)
        return said | {key: sorted(names) for key, names in limited.items() if names is not None}


def _unusable(error: Exception) -> Reply:
    text = str(error) if isinstance(error, InputError) else wording.complaint(error)
    return Reply(to_json({"error": text}), failed=True)
