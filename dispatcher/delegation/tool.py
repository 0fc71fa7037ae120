"""The two tools' schemas and handler, for the built-in turn and for any host's own loop."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from dispatcher.capability import ANY
from dispatcher.child import Child
from dispatcher.config import Config
from dispatcher.definition import load_definition
from dispatcher.delegation.arguments import Arguments, parameters
from dispatcher.gates import wording
from dispatcher.limits import MAX_AMOUNT
from dispatcher.order import Invoker, Order, Placement
from dispatcher.parent import Parent
from dispatcher.request import Request
from dispatcher.result import Result
from dispatcher.threads import off_loop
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
class Reply:
    """`text` is JSON for the model. `failed` marks a call that could not be used."""

    text: str
    failed: bool = False
    result: Result | None = None


class Delegation:
    """The tools of one caller, a tree or a request."""

    def __init__(self, caller: Parent) -> None:
        self._caller = caller
        self._request = caller if isinstance(caller, Request) else None
        self._config = caller._shared.config or Config()

    def schemas(self) -> list[dict[str, Any]]:
        """Describe both tools, in the form of OpenAI's chat API."""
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
        """Handle one call. `messages` is the caller's conversation so far.

        The child runs on `invoker`; by default on its caller's, or else on the built-in turn.
        """
        try:
            child = self._prepare(name, arguments, messages, invoker, metered)
            return child if isinstance(child, Reply) else _reply(child.run())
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
        """Do as `call` does, without blocking the loop."""
        try:
            prepare = partial(self._prepare, name, arguments, messages, invoker, metered)
            child = await off_loop(prepare)
            return child if isinstance(child, Reply) else _reply(await child.arun())
        except (ValueError, InputError) as error:
            return _unusable(error)

    def _prepare(
        self,
        name: str,
        arguments: Given,
        messages: Messages | None,
        invoker: Invoker | None,
        metered: bool,
    ) -> Child | Reply:
        if name not in _DESCRIPTIONS:
            raise InputError(f"There is no tool {name!r}.")
        if not self._caller.capability.delegate:
            raise InputError("This agent does not have the grant delegate.")
        if name == "list_agents":
            return Reply(to_json(self._listing()))
        asked = Arguments.model_validate(wording.decode(arguments))
        if self._request:
            messages = self._request.messages if messages is None else messages
            if invoker is None:
                invoker, metered = self._request._order.invoker, self._request._order.metered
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
            description=asked.description,
            context=asked.context,
            evidence_refs=[ref.model_dump(exclude_none=True) for ref in asked.evidence_refs],
            conversation=visible if asked.context_mode == "continue" else (),
            task_id=asked.task_id,
            durable_task=bool(asked.idempotency_scope),
            root=root,
        )
        return Child(self._caller, path, asked.prompt, order, placement)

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
        agent = config.agents.get(agent_id or "")
        if agent:
            root = config.targets[source] if source else config.home
            path = root / agent.definition
            # The host wrote this path. In a target, a child may have made links.
            root = root if source else path.parent
        elif self._request and not asked.agent_id and not source:
            path = self._request.definition.path
            root = path.parent
        else:
            choices = ", ".join(config.agents) or "none, as the config lists no agents"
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
        config = self._config
        if not self._request:
            only = next(iter(config.agents)) if len(config.agents) == 1 else None
            return config.default_agent or only
        path = self._request.definition.path
        same = (
            i for i, a in config.agents.items() if (config.home / a.definition).resolve() == path
        )
        return self._request._placement.agent_id or next(same, None)

    def _listing(self) -> dict[str, Any]:
        config, allows = self._config, self._caller.capability.allows
        targets = [name.split("/") for name in config.targets if allows(f"target:{name}")]
        projects = [
            {
                "project_id": project,
                "current": project == self._caller.project,
                "targets": [
                    dict(zip(("kind", "id"), rest, strict=False))
                    for owner, *rest in targets
                    if owner == project
                ],
            }
            for project in config.projects
            if allows(f"project:{project}")
        ]
        agents = [self._describe(agent_id) for agent_id in config.agents]
        return {"agents": agents, "projects": projects}

    def _describe(self, agent_id: str) -> dict[str, Any]:
        agent = self._config.agents[agent_id]
        try:
            definition = load_definition(self._config.home / agent.definition)
        except InputError as error:
            return {"id": agent_id, "error": str(error)}
        lists = [m for m in (agent.models, definition.models) if m is not None and ANY not in m]
        limited = {"tools": definition.tools, "models": lists[0] & lists[-1] if lists else None}
        said = {"id": agent_id, "name": definition.name, "description": definition.description}
        return said | {key: sorted(names) for key, names in limited.items() if names is not None}


def _reply(result: Result) -> Reply:
    names = "outcome original_outcome code reason answer agent run_id iterations cost_usd".split()
    told = {name: value for name in names if (value := getattr(result, name)) is not None}
    unknown = {"unknown_usd": result.unknown_usd} if result.unknown_usd else {}
    return Reply(to_json(told | unknown), result=result)


def _unusable(error: Exception) -> Reply:
    text = str(error) if isinstance(error, InputError) else wording.complaint(error)
    return Reply(to_json({"error": text}), failed=True)
