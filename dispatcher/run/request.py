"""What users hold: a parent, which can dispatch, and the request that an invoker is given."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from dispatcher.base.cancellation import Token
from dispatcher.base.limits import Amount, amount, count
from dispatcher.capability.grants import Capability
from dispatcher.models.api import part
from dispatcher.models.bounds import bound_of, provider_of
from dispatcher.recording.recorder import RecordedSpan
from dispatcher.run.call import ModelCall
from dispatcher.run.child import Child
from dispatcher.run.order import Order, check_keywords
from dispatcher.run.result import Result
from dispatcher.run.state import AgentState, ChildState, Delegation, Report
from shp_trace.core.errors import InputError
from shp_trace.core.money import NANO_PER_USD, to_usd

if TYPE_CHECKING:
    from pydantic import BaseModel

    from dispatcher.tools.gate import Gate

Location = str | os.PathLike[str]
Invoker = Callable[["Request"], Any]
"""Gives the answer as text or, under an output schema, as a value. It may be async."""


class ChildOptions(TypedDict, total=False):
    """The keywords of a dispatch. `docs/reference/dispatcher.md` describes each."""

    invoker: Invoker | None
    metered: bool
    capability: Capability | None
    tools: Collection[str] | None
    allow_delegation: bool
    model: str | None
    thinking: int | None
    max_usd: Amount | None
    max_iterations: int | None
    max_duration_sec: float | None
    wait: bool
    output_schema: Mapping[str, Any] | type[BaseModel] | None
    description: str | None
    context: Mapping[str, Any] | None
    evidence_refs: Sequence[Mapping[str, str]]
    conversation: Sequence[Mapping[str, Any]]
    task_id: str | None
    durable_task: bool
    root: Location | None
    cancellation: Token | None


class Parent:
    """An agent under which children can run: a `Tree` or a `Request`."""

    target: str | None = None
    agent_state: AgentState
    """For the hosts in this package. It is no part of the public API."""

    def dispatch(
        self, definition_path: Location, prompt: str, **options: Unpack[ChildOptions]
    ) -> Result:
        """Run one child under this agent, and give its result once it has ended."""
        return self._child(definition_path, prompt, options).run(Request)

    async def adispatch(
        self, definition_path: Location, prompt: str, **options: Unpack[ChildOptions]
    ) -> Result:
        """Do as `dispatch` does, without blocking the loop.

        If the task is cancelled, the child's holds end and its records are written first.
        """
        return await self._child(definition_path, prompt, options).arun(Request)

    @property
    def delegation(self) -> Delegation:
        """`invoke_agent` and `list_agents`, with this agent as their caller."""
        return self.agent_state.tree.delegation(self.agent_state)

    @property
    def traceparent(self) -> str:
        """This agent's span, for work in another process."""
        return self.agent_state.span.live.traceparent

    def _child(self, definition_path: Location, prompt: str, options: ChildOptions) -> Child:
        check_keywords(options, ChildOptions.__optional_keys__)
        return Child(self.agent_state, definition_path, prompt, Order(**options))


class Request(Parent):
    """One running child. All its text is redacted, and it holds no credential."""

    agent_state: ChildState

    def __init__(self, state: ChildState) -> None:
        self.agent_state, tree, account = state, state.tree, state.account
        self.run_id, self.definition = state.run_id, state.definition
        self.prompt, self.context, self.evidence = state.prompt, state.context, state.evidence
        self.capability, self.model, self.thinking = state.capability, state.model, state.thinking
        self.folder, self.project, self.target = state.folder, state.project, state.target
        self.cancellation, self.depth = account.cancellation, account.depth
        self.limits, self.functions = tree.ledger.limits, tree.functions
        self.backend, self.api_key_env = state.capability.backend, tree.api_key_env
        self.allowance_usd: Decimal = to_usd(account.allowance_nano)
        self.allowance_iterations = account.allowance_iterations

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The child's conversation, as chat messages. Add to it, for `invoke_agent` to hand on."""
        return self.agent_state.messages

    @messages.setter
    def messages(self, messages: list[dict[str, Any]]) -> None:
        self.agent_state.messages = messages

    @property
    def partial_answer(self) -> str:
        """Set this as you go: it is the answer of a child that is stopped."""
        return self.agent_state.partial_answer

    @partial_answer.setter
    def partial_answer(self, text: str) -> None:
        self.agent_state.partial_answer = text

    @property
    def tools(self) -> Gate:
        """The child's tools, behind its gates."""
        return self.agent_state.tools

    @property
    def iteration(self) -> int | None:
        """The number of the latest model request, or None before the first."""
        return self.agent_state.iteration

    @property
    def seconds_left(self) -> float:
        return self.agent_state.seconds_left

    @property
    def output_schema(self) -> dict[str, Any] | None:
        """The JSON Schema that the answer must fit, if there is one."""
        schema = self.agent_state.output_schema
        return json.loads(schema.text) if schema else None

    def output_fault(self, answer: str) -> str | None:
        """Say why an answer does not fit the output schema, in words to send back to a model."""
        misfit = self.agent_state.misfit(answer)
        return self.redact(misfit.correction) if misfit else None

    def redact(self, value: Any) -> Any:
        """Redact text, or each text in a JSON-like value, before it goes to a model."""
        return self.agent_state.redact(value)

    def checkpoint(self) -> int:
        """Raise `Stop` if the child may start no more work. Otherwise give the time, in ns."""
        return self.agent_state.checkpoint()

    def open_span(
        self, type: str, data: Mapping[str, Any], time_ns: int | None = None
    ) -> RecordedSpan:
        """Record the start of a call, which the child will not outlive."""
        return self.agent_state.open_span(type, data, time_ns)

    def model_call(
        self,
        body: Any,
        *,
        model: str | None = None,
        provider: str | None = None,
        max_output_tokens: int | None = None,
        retry: bool = False,
    ) -> ModelCall:
        """Hold the worst case of sending `body`, for a `with` block. A retry takes no iteration."""
        if self.agent_state.order.invoker and not self.agent_state.order.metered:
            raise InputError("Dispatch with metered=True to use model_call, or else use report.")
        if not isinstance(model := model or part(body, "model") or self.model, str):
            raise InputError("Name the model, in the body or as model=.")
        most = self.limits.max_output_tokens
        if max_output_tokens is not None:
            most = min(most, count("max_output_tokens", max_output_tokens, least=1))
        bound = bound_of(body, model, provider or provider_of(self.backend))
        return ModelCall(self.agent_state, bound, most, retry=retry)

    def report(
        self,
        cost_usd: Amount,
        *,
        iterations: int = 1,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
    ) -> None:
        """State all that an unmetered invoker has used. A later report replaces an earlier one."""
        if not self.agent_state.account.lent:
            raise InputError("Only an invoker that is running and not metered reports its cost.")
        self.agent_state.report = Report(
            math.ceil(amount("cost_usd", cost_usd) * NANO_PER_USD),
            count("iterations", iterations),
            input_tokens and count("input_tokens", input_tokens),
            output_tokens and count("output_tokens", output_tokens),
            model,
        )
