"""What a caller asks of one dispatch."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatcher.base.cancellation import Token
from dispatcher.base.limits import Amount, amount, count
from dispatcher.base.output import OutputSchema
from dispatcher.capability.grants import Capability, names
from shp_trace.core.errors import InputError

TASK_ID = r"[a-zA-Z0-9][a-zA-Z0-9._:-]*"
MAX_TASK_ID_CHARS = 200
MAX_EVIDENCE_REFS = 1000


@dataclass(kw_only=True, slots=True)
class Order:
    """The keyword arguments of `dispatch`. `docs/reference/dispatcher.md` describes each."""

    invoker: Callable[[Any], Any] | None = None
    metered: bool = False
    capability: Capability | None = None
    tools: Collection[str] | None = None
    allow_delegation: bool = False
    model: str | None = None
    thinking: int | None = None
    max_usd: Amount | None = None
    max_iterations: int | None = None
    max_duration_sec: float | None = None
    wait: bool = False
    output_schema: Any = None
    """Given as a JSON Schema or a pydantic model, and kept as an `OutputSchema`."""
    description: str | None = None
    context: Mapping[str, Any] | None = None
    evidence_refs: Sequence[Mapping[str, str]] = ()
    conversation: Sequence[Mapping[str, Any]] = ()
    task_id: str | None = None
    durable_task: bool = False
    root: str | os.PathLike[str] | None = None
    cancellation: Token | None = None

    def __post_init__(self) -> None:
        if self.invoker is not None and not callable(self.invoker):
            raise InputError(
                "An invoker is a function that takes the request and gives the answer."
            )
        if not isinstance(self.capability, Capability | None):
            raise InputError("Give capability as a Capability.")
        if self.tools is not None:
            self.tools = names("tools", self.tools)
        if self.max_usd is not None:
            self.max_usd = amount("max_usd", self.max_usd)
        if self.max_duration_sec is not None:
            self.max_duration_sec = float(amount("max_duration_sec", self.max_duration_sec))
        if self.max_iterations is not None:
            count("max_iterations", self.max_iterations, least=1)
        if self.thinking:
            count("thinking", self.thinking)
        if len(self.evidence_refs) > MAX_EVIDENCE_REFS:
            raise InputError(f"A dispatch takes up to {MAX_EVIDENCE_REFS:,} evidence refs.")
        if not isinstance(self.output_schema, OutputSchema | None):
            self.output_schema = OutputSchema(self.output_schema)
        self._check_task()

    def _check_task(self) -> None:
        if self.task_id is None:
            if self.durable_task:
                raise InputError("A durable task needs a task id.")
        elif len(self.task_id) > MAX_TASK_ID_CHARS or not re.fullmatch(TASK_ID, self.task_id):
            raise InputError(
                f"A task id is up to {MAX_TASK_ID_CHARS} letters, digits and ._:- and starts with "
                "a letter or a digit."
            )


@dataclass(frozen=True, slots=True)
class Placement:
    """What `invoke_agent` adds to an order, from the config. None inherits."""

    agent_id: str | None = None
    models: frozenset[str] | None = None
    project: str | None = None
    target: str | None = None
    folder: Path | None = None
    source_target: str | None = None
    visible: Sequence[Mapping[str, Any]] = ()
    """The caller's conversation, in which evidence is resolved whatever the context mode."""
    follows_siblings: bool = False


def check_keywords(given: Collection[str], known: Collection[str]) -> None:
    """Raise what Python does for a misspelled keyword, before anything has started."""
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise TypeError(f"dispatch() got an unexpected keyword argument {name!r}.{hint}")
