"""Tells which agent of a program made a request."""

import json
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple

from dispatcher.models.api import AskedCall, Json
from dispatcher.models.wire import an_object, objects, word

AGENT_HEADER, PARENT_HEADER = "x-shp-agent-id", "x-shp-parent-agent-id"
GEMINI_ANSWER = "complete_task"  # Only a child is offered this, to give its answer with.
_PROGRAMS = {
    "claude-cli": "claude-code",
    "codex": "codex",
    "opencode": "opencode",
    "GeminiCLI": "gemini",
}
_SPAWNING_TOOLS = ("Agent", "Task", "task", "invoke_agent")
_MOST_SPAWNS = 1000


class Caller(NamedTuple):
    """A sub-agent, by the ids that its program gives. No parent is the root."""

    id: str
    parent: str | None = None
    name: str | None = None


class Spawn(NamedTuple):
    """A tool call that asks for a sub-agent. Its prompt is how the child is known again."""

    parent: str | None
    prompt: str
    name: str | None
    title: str | None


def program_of(headers: Mapping[str, str]) -> str | None:
    """Give the name under which `core.accesses` knows a program's tools."""
    agent = headers.get("user-agent", "")
    return next((name for start, name in _PROGRAMS.items() if agent.startswith(start)), None)


def caller_of(headers: Mapping[str, str], body: Json, tools: Collection[str]) -> Caller | None:
    """Give None for the root. Each conversation that has no parent is part of the root."""
    get = headers.get
    if id := get(AGENT_HEADER):
        return Caller(id, get(PARENT_HEADER), id)
    if id := get("x-claude-code-agent-id"):
        return Caller(id, get("x-claude-code-parent-agent-id"))
    if (id := get("thread-id")) and (parent := get("x-codex-parent-thread-id")):
        path = word(_object(get("x-codex-turn-metadata")).get("agent_name"))
        return Caller(id, parent, path.removeprefix("/root").rpartition("/")[2] or None)
    if (id := get("x-opencode-session-id")) and (parent := get("x-opencode-parent-session-id")):
        return Caller(id, parent)
    if GEMINI_ANSWER in tools and program_of(headers) == "gemini":
        return Caller(blake2b(ascii(opening_of(body)).encode(), digest_size=8).hexdigest())
    return None


def opening_of(body: Json) -> str:
    """Give the text of a conversation's first message from the user."""
    messages = objects(body.get("messages") or body.get("contents") or body.get("input"))
    first = next((each for each in messages if each.get("role") == "user"), {})
    content = first.get("content") or first.get("parts")
    return word(content) or "\n".join(word(each.get("text")) for each in objects(content))


class Spawns:
    """The sub-agents that were asked for and have made no call yet."""

    def __init__(self) -> None:
        self._waiting: deque[Spawn] = deque(maxlen=_MOST_SPAWNS)

    def add(self, parent: str | None, call: AskedCall) -> bool:
        """Take a tool call, and say whether it asks for a sub-agent."""
        given = _object(call.arguments) if call.name in _SPAWNING_TOOLS else {}
        if prompt := word(given.get("prompt")).strip():
            name = word(given.get("subagent_type") or given.get("agent_name"))
            title = word(given.get("description"))
            self._waiting.append(Spawn(parent, prompt, name or None, title or None))
        return bool(prompt)

    def claim(self, parent: str | None, opening: str) -> Spawn | None:
        """Give the call that a child's first message came from, once."""
        fitting = (s for s in self._waiting if s.parent == parent and s.prompt in opening)
        if spawn := max(fitting, key=lambda spawn: len(spawn.prompt), default=None):
            self._waiting.remove(spawn)
        return spawn


def _object(value: object) -> Json:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return an_object(value)
