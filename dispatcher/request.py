"""What an invoker is given: one running child's task, allowance, gates and meter."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from dispatcher.capability import Capability
from dispatcher.definition import Definition
from dispatcher.errors import Stop
from dispatcher.handoff import first_messages, resolve_evidence
from dispatcher.ledger.account import Account
from dispatcher.ledger.metering import ModelCall, Sent
from dispatcher.ledger.usage import part, provider_of
from dispatcher.limits import Amount, amount, count
from dispatcher.order import Order, Placement
from dispatcher.parent import Parent
from dispatcher.recorder import Author, RecordedSpan
from shp_trace.core.errors import InputError
from shp_trace.core.money import NANO_PER_USD, to_usd
from shp_trace.core.redaction import RedactionPolicy

if TYPE_CHECKING:
    from dispatcher.gates.gate import Gate


@dataclass
class Report:
    """What an unmetered invoker has said of its own use."""

    nano: int = 0
    iterations: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    model: str | None = None


class Request(Parent):
    """One running child. All its text is redacted, and it holds no credential."""

    def __init__(
        self,
        parent: Parent,
        account: Account,
        run_id: str,
        definition: Definition,
        capability: Capability,
        model: str | None,
        prompt: str,
        order: Order,
        placement: Placement,
    ) -> None:
        self._shared = shared = parent._shared
        self._account, self._order, self._placement = account, order, placement
        self.run_id = self._parent_id = run_id
        self.definition, self.capability, self.model = definition, capability, model
        self.cancellation, self.depth = account.cancellation, account.depth
        self.limits, self.functions = shared.ledger.limits, shared.functions
        self.backend, self.api_key_env = capability.backend, shared.api_key_env
        self.thinking = definition.thinking if order.thinking is None else int(order.thinking)
        self.folder = placement.folder or parent.folder
        self.project = placement.project or parent.project
        self.target = placement.target or parent.target
        self.allowance_usd: Decimal = to_usd(account.allowance_nano)
        self.allowance_iterations = account.allowance_iterations
        self.partial_answer = ""
        """Set this as you go: it is the answer of a child that is stopped."""
        redaction = capability.redaction
        if order.invoker is None:
            redaction |= RedactionPolicy(env=[shared.api_key_env])
        self._author = Author(run_id, redaction, parent.run_id)
        self._unredacted = capability.allows("reach:unredacted")
        self._last_sent: Sent | None = None
        self._report: Report | None = None
        self._attempt = self._tool_calls = 0
        self._invoked = False
        self.prompt: str = self.redact(prompt)
        self.context: dict[str, Any] = self.redact(order.context) if order.context else {}
        self.evidence: list[dict[str, Any]] = []
        if order.evidence_refs:
            visible = placement.visible or order.conversation or getattr(parent, "messages", ())
            self.evidence = self.redact(
                resolve_evidence(order.evidence_refs, visible, parent.run_id)
            )

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        """The child's conversation, as chat messages. Add to it, for `invoke_agent` to hand on."""
        instructions, earlier = self.redact([self.definition.body, self._order.conversation])
        return first_messages(instructions, self.prompt, self.context, self.evidence, earlier)

    @cached_property
    def tools(self) -> Gate:
        """The child's tools, behind its gates."""
        from dispatcher.gates.gate import Gate

        return Gate(self)

    @property
    def iteration(self) -> int | None:
        """The number of the latest model request, or None before the first."""
        return self._account.iterations or None

    @property
    def seconds_left(self) -> float:
        return (self._account.deadline_ns - self._shared.ledger.clock.now()) / 1e9

    def redact(self, value: Any) -> Any:
        """Redact text, or each text in a JSON-like value, before it goes to a model."""
        return value if self._unredacted else self._author.redaction.redact_all(value)

    def checkpoint(self) -> int:
        """Raise `Stop` if the child may start no more work. Otherwise give the time, in ns."""
        self._shared.recorder.check()
        return self._shared.ledger.checkpoint(self._account)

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
        if self._order.invoker and not self._order.metered:
            raise InputError("Dispatch with metered=True to use model_call, or else use report.")
        if not isinstance(model := model or part(body, "model") or self.model, str):
            raise InputError("Name the model, in the body or as model=.")
        most = self.limits.max_output_tokens
        if max_output_tokens is not None:
            most = min(most, count("max_output_tokens", max_output_tokens, least=1))
        return ModelCall(self, body, model, provider or provider_of(self.backend), most, retry)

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
        if not self._account.lent:
            raise InputError("Only an invoker that is running and not metered reports its cost.")
        self._report = Report(
            math.ceil(amount("cost_usd", cost_usd) * NANO_PER_USD),
            count("iterations", iterations),
            input_tokens and count("input_tokens", input_tokens),
            output_tokens and count("output_tokens", output_tokens),
            model,
        )

    def open_span(
        self, type: str, data: Mapping[str, Any], time_ns: int | None = None
    ) -> RecordedSpan:
        """Record the start of a call, which the child will not outlive. For our gates and meter."""
        self._begin_work()
        recorder, end_work = self._shared.recorder, self._shared.ledger.end_work
        try:
            span = RecordedSpan(recorder, self._author, type, data, self._context(), time_ns)
        except BaseException:
            end_work(self._account)
            raise
        span.on_end = partial(end_work, self._account)
        if recorder.broken:
            span.end()
            recorder.check()
        with self._shared.lock:
            self._tool_calls += type == "tool.call"
        return span

    def _begin_work(self) -> None:
        if not self._shared.ledger.begin_work(self._account):
            raise Stop("ended", "This child has ended, so it can start no more work.")
