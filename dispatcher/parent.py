"""What a tree's root and a running child have in common: both can dispatch."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opentelemetry import context as otel_context
from opentelemetry import trace

from dispatcher.cancellation import Cancellation
from dispatcher.capability import Capability
from dispatcher.ledger.account import Account
from dispatcher.ledger.ledger import Ledger
from dispatcher.order import Order
from dispatcher.recorder import RecordedSpan, Recorder
from dispatcher.result import Result
from dispatcher.tasks import TaskStore
from shp_trace.core.prices import Prices

if TYPE_CHECKING:
    from dispatcher.config import Config
    from dispatcher.delegation.tool import Delegation

RUNNING: ContextVar[Parent | None] = ContextVar("shp_trace_running", default=None)
"""The agent whose code this is. It places spans; guards are never looked up through it."""


@dataclass
class Shared:
    """What every agent of one tree uses."""

    ledger: Ledger
    recorder: Recorder
    prices: Prices
    config: Config | None
    functions: Mapping[str, Callable[..., Any]]
    api_key_env: str
    principal: str | None
    root: Path | None
    state: TaskStore | None
    dispatches: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    scratch: tempfile.TemporaryDirectory[str] | None = None

    def tasks(self) -> TaskStore:
        """Give the task store. Without a state file, tasks last as long as the tree."""
        with self.lock:
            if self.state is None:
                self.scratch = tempfile.TemporaryDirectory(prefix="shp-trace-")
                self.state = TaskStore(Path(self.scratch.name, "tasks.db"))
            return self.state


class Parent:
    """An agent under which children can run."""

    run_id: str
    capability: Capability
    cancellation: Cancellation
    folder: Path
    model: str | None
    project: str | None
    target: str | None = None
    _parent_id: str
    _shared: Shared
    _account: Account
    _span: RecordedSpan

    def dispatch(
        self, definition_path: str | os.PathLike[str], prompt: str, **options: Any
    ) -> Result:
        """Run one child under this agent, and give its result once it has ended."""
        from dispatcher.child import Child

        return Child(self, definition_path, prompt, Order(**options)).run()

    async def adispatch(
        self, definition_path: str | os.PathLike[str], prompt: str, **options: Any
    ) -> Result:
        """Do as `dispatch` does, without blocking the loop.

        If the task is cancelled, the child's holds end and its records are written first.
        """
        from dispatcher.child import Child

        return await Child(self, definition_path, prompt, Order(**options)).arun()

    @property
    def delegation(self) -> Delegation:
        """`invoke_agent` and `list_agents`, with this agent as their caller."""
        from dispatcher.delegation.tool import Delegation

        return Delegation(self)

    @property
    def traceparent(self) -> str:
        """This agent's span, for work in another process."""
        return self._span.live.traceparent

    def _context(self) -> otel_context.Context:
        """Where a new span goes: under the host's current span, if that is inside this agent's."""
        live = self._span.live
        if RUNNING.get() is self:
            current = otel_context.get_current()
            if current is live.context or _trace_of(current) == _trace_of(live.context):
                return current
        return live.context


def _trace_of(context: otel_context.Context) -> int:
    return trace.get_current_span(context).get_span_context().trace_id
