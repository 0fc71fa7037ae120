"""What a rollout's first line says of its thread."""

from typing import Any, NamedTuple

from shp_trace.readers.decoding import text_at, value_at


class Header(NamedTuple):
    id: str
    root: str | None = None
    """Newer versions name the top of a child's tree."""
    parent: str | None = None
    forked_from: str | None = None
    name: str | None = None
    task: str | None = None
    cwd: str | None = None
    provider: str | None = None
    first_own_ordinal: int = 0

    @property
    def kin(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.root, self.parent, self.forked_from)))


def header_in(payload: Any) -> Header | None:
    if not (id := text_at(payload, "id")):
        return None

    spawn = value_at(payload, "source", "subagent", "thread_spawn")

    def said(name: str) -> str | None:
        found = text_at(payload, name) or text_at(spawn, name)
        return None if found == id else found

    task = task_of(said("agent_path"))
    # Codex's own helpers, such as a review, are named by their kind.
    kind = text_at(payload, "source", "subagent") or text_at(payload, "source", "subagent", "other")
    ordinal = payload.get("subagent_history_start_ordinal")
    return Header(
        id,
        said("session_id"),
        said("parent_thread_id"),
        said("forked_from_id"),
        said("agent_role") or task or kind or said("agent_nickname"),
        task,
        said("cwd"),
        said("model_provider"),
        ordinal if type(ordinal) is int else 0,
    )


def task_of(agent_path: str | None) -> str | None:
    """Give the name under which a child was spawned, the end of a path such as `/root/review`."""
    return agent_path.rpartition("/")[2] or None if agent_path and agent_path != "/root" else None
