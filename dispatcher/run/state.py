"""What a running tree and each of its agents know. Users see it through `Tree` and `Request`."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from opentelemetry import context as otel_context
from opentelemetry import trace

from dispatcher.base.definition import Definition
from dispatcher.base.errors import Stop
from dispatcher.base.output import Misfit, Output, OutputSchema
from dispatcher.budget.account import Account
from dispatcher.budget.ledger import Ledger
from dispatcher.budget.meter import Meter
from dispatcher.budget.pricing import Pricing
from dispatcher.budget.queue import Queue
from dispatcher.capability.grants import Capability
from dispatcher.recording.recorder import Author, RecordedSpan, Recorder
from dispatcher.recording.tasks import TaskStore
from dispatcher.run.handoff import Message, first_messages
from dispatcher.run.order import Order, Placement
from dispatcher.run.result import Adjustment, Reply

if TYPE_CHECKING:
    from dispatcher.tools.gate import Arguments, Gate
    from dispatcher.tools.tool import Tool

RUNNING: ContextVar[AgentState | None] = ContextVar("shp_trace_running", default=None)
"""The agent whose code this is. It places spans; guards are never looked up through it."""


class Delegation(Protocol):
    """`invoke_agent` and `list_agents`, with one agent as their caller."""

    def schemas(self) -> list[dict[str, Any]]:
        """Describe both tools, in the form of OpenAI's chat API."""

    def call(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        messages: Sequence[Message] | None = None,
        invoker: Callable[[Any], Any] | None = None,
        metered: bool = False,
    ) -> Reply:
        """Handle one call. `messages` is the caller's conversation so far.

        The child runs on `invoker`; by default on its caller's, or else on the built-in turn.
        """

    async def acall(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        messages: Sequence[Message] | None = None,
        invoker: Callable[[Any], Any] | None = None,
        metered: bool = False,
    ) -> Reply:
        """Do as `call` does, without blocking the loop."""


@dataclass(kw_only=True)
class TreeState:
    """What every agent of one tree uses. The host passes in `turn` and `delegation`."""

    ledger: Ledger
    recorder: Recorder
    pricing: Pricing
    turn: Callable[[ChildState], str]
    delegation: Callable[[AgentState], Delegation]
    functions: Mapping[str, Callable[..., Any]]
    mcp_tools: Mapping[str, Tool]
    """What the servers had when the tree started."""
    api: str
    api_key_env: str
    principal: str | None
    root: Path | None
    task_store: TaskStore | None
    dispatches: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    scratch: tempfile.TemporaryDirectory[str] | None = None

    def tasks(self) -> TaskStore:
        """Give the task store. Without a state file, tasks last as long as the tree."""
        with self.lock:
            if self.task_store is None:
                self.scratch = tempfile.TemporaryDirectory(prefix="shp-trace-")
                self.task_store = TaskStore(Path(self.scratch.name, "tasks.db"))
            return self.task_store


@dataclass(kw_only=True, eq=False)
class AgentState:
    """An agent that can work and have children: a tree's root, or a child."""

    tree: TreeState
    account: Account
    author: Author
    capability: Capability
    task_owner: str
    """The parent id under which it claims tasks."""
    folder: Path
    model: str | None
    project: str | None
    target: str | None = None
    span: RecordedSpan = field(init=False)
    replies: dict[str, dict[str, Any]] = field(default_factory=dict)
    """How each of its children ended, by run id, for use as evidence."""
    queue: Queue = field(default_factory=Queue)
    attempt: int = 0
    tool_calls: int = 0

    @property
    def run_id(self) -> str:
        return self.author.run_id

    @property
    def iteration(self) -> int | None:
        """The number of the latest model request, or None before the first."""
        return self.account.iterations or None

    @property
    def seconds_left(self) -> float:
        return (self.account.deadline_ns - self.tree.ledger.clock.now()) / 1e9

    def __post_init__(self) -> None:
        self.meter = Meter(self.tree.ledger, self.account, self.tree.pricing)

    def redact(self, value: Any) -> Any:
        """Redact text, or each text in a JSON-like value, before it goes to a model."""
        unredacted = self.capability.allows("reach:unredacted")
        return value if unredacted else self.author.redaction.redact_all(value)

    def checkpoint(self) -> int:
        """Raise `Stop` if the agent may start no more work. Otherwise give the time, in ns."""
        self.tree.recorder.check()
        return self.tree.ledger.checkpoint(self.account)

    def begin_work(self) -> None:
        """Keep the agent from ending until `end_work`."""
        if not self.tree.ledger.begin_work(self.account):
            raise Stop("ended", "This child has ended, so it can start no more work.")

    def end_work(self) -> None:
        self.tree.ledger.end_work(self.account)

    def open_span(
        self, type: str, data: Mapping[str, Any], time_ns: int | None = None
    ) -> RecordedSpan:
        """Record the start of a call, which the agent will not outlive."""
        self.begin_work()
        recorder = self.tree.recorder
        try:
            span = RecordedSpan(recorder, self.author, type, data, self.span_context(), time_ns)
        except BaseException:
            self.end_work()
            raise
        span.on_end = self.end_work
        if recorder.broken:
            span.end()
            recorder.check()
        with self.tree.lock:
            self.tool_calls += type == "tool.call"
        return span

    def span_context(self) -> otel_context.Context:
        """Where a new span goes: under the host's current span, if that is inside this agent's."""
        own = self.span.live.context
        if RUNNING.get() is self:
            current = otel_context.get_current()
            if current is own or _trace_of(current) == _trace_of(own):
                return current
        return own


@dataclass
class Report:
    """What an unmetered invoker has said of its own use."""

    nano: int
    iterations: int
    input_tokens: int | None
    output_tokens: int | None
    model: str | None


@dataclass(kw_only=True, eq=False)
class ChildState(AgentState):
    """A child that was admitted. Its prompt, context and evidence are redacted."""

    definition: Definition
    order: Order
    placement: Placement
    thinking: int | None
    prompt: str = ""
    context: dict[str, Any] = field(default_factory=dict)
    evidence: list[dict[str, Any]] = field(default_factory=list)
    partial_answer: str = ""
    adjusted: dict[str, Adjustment] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    output_schema: OutputSchema | None = None
    checked: tuple[str, Output] | None = None
    """The last answer that fitted the schema, and its value."""
    report: Report | None = None
    invoked: bool = False

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        """The child's conversation, as chat messages."""
        parts = (
            self.definition.body,
            self.output_schema.instructions() if self.output_schema else "",
        )
        told = "\n\n".join(filter(None, parts))
        instructions, earlier = self.redact([told, self.order.conversation])
        return first_messages(instructions, self.prompt, self.context, self.evidence, earlier)

    @cached_property
    def tools(self) -> Gate:
        """The child's tools, behind its gates."""
        from dispatcher.tools.gate import Gate  # Slow to import, and not every child uses tools.

        delegation = self.tree.delegation(self)
        own = (self.tree.functions, self.tree.mcp_tools)
        return Gate(self, *own, delegation.schemas(), delegation.call)

    def misfit(self, answer: str) -> Misfit | None:
        """Check an answer against the output schema, and keep its value if it fits."""
        if self.output_schema and not (self.checked and self.checked[0] == answer):
            try:
                self.checked = answer, self.output_schema.check(answer)
            except Misfit as misfit:
                return misfit
        return None

    def adjust(self, argument: str, asked: int | None, used: int | None, reason: str) -> None:
        """Note, for the caller, that the child did not get what was asked for it."""
        self.adjusted[argument] = Adjustment(argument, asked, used, reason)


def _trace_of(context: otel_context.Context) -> int:
    return trace.get_current_span(context).get_span_context().trace_id
