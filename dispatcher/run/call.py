"""One attempt at a model call: held before it starts, and settled and recorded however it ends."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import msgspec

from dispatcher.base.cancellation import Cancellation
from dispatcher.base.errors import Cancelled, Stop
from dispatcher.base.threads import off_loop
from dispatcher.budget.account import Hold
from dispatcher.budget.calls import Bound, Charge, Receipt
from dispatcher.budget.ledger import MIN_OUTPUT_TOKENS, WouldWait
from dispatcher.models.receipts import read_failure, read_reply
from dispatcher.recording.recorder import RecordedSpan
from dispatcher.run.state import AgentState
from shp_trace.core.money import to_usd

_NOT_SENT = Receipt(free=True, error_code="not_sent")


class ModelCall:
    """Use with `with` or `async with`. Send `max_output_tokens`, then `settle` the reply."""

    def __init__(
        self,
        agent: AgentState,
        bound: Bound,
        most_tokens: int,
        *,
        retry: bool = False,
        least_tokens: int = MIN_OUTPUT_TOKENS,
        count: Callable[[], int | None] | None = None,
        counts_early: bool = False,
        described: Mapping[str, Any] | None = None,
        own_loop: bool = False,
        conversation: str | None = None,
    ) -> None:
        """`count` asks the provider's counter: before a refusal, or with `counts_early` before
        the output cap is lowered. `described` adds to the request's record.

        On our `own_loop`, a write may block, so only a wait takes a thread.
        """
        self._own_loop, self._conversation = own_loop, conversation
        self._least_uncounted = most_tokens if count and counts_early else least_tokens
        self._count, self._described = count, dict(described or {})
        self._agent, self._bound, self._least = agent, bound, least_tokens
        self._retry = retry and agent.iteration is not None
        self._abandoned = Cancellation()
        self._hold: Hold | None = None
        self._span: RecordedSpan | None = None
        self._receipt: Receipt | None = None
        self._scope = ExitStack()
        self.max_output_tokens = most_tokens
        """The cap to send with the request. The hold covers no more."""
        self.iteration = 0
        self.charge: Charge | None = None
        """What the call was booked at, once it has ended."""

    def settle(self, reply: Any, *, failure: BaseException | None = None) -> None:
        """Take the provider's reply, or just its usage. Without counts, the cost is unknown.

        With a `failure`, the reply is that error's body, which counts if it states a bill.
        """
        if not isinstance(reply, Receipt | None):
            reply = read_reply(reply, self._bound.provider)
        if failure:
            failed, billed = read_failure(failure), reply and (reply.usage or reply.stated_nano)
            told = {"status": failed.status, "error_code": failed.error_code}
            reply = replace(reply, **told) if billed else failed
        self._receipt = reply

    def __enter__(self) -> Self:
        self._scope.enter_context(self._begin().current())
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scope.close()
        self._end(self._outcome(error))

    async def __aenter__(self) -> Self:
        if self._own_loop:
            with suppress(WouldWait):
                self._scope.enter_context(self._begin(wait=False).current())
                return self
        try:
            span = await off_loop(self._begin, self._abandoned.set)
        except BaseException:
            if self._hold:  # Granted just as the task was cancelled.
                await off_loop(partial(self._end, _NOT_SENT))
            raise
        self._scope.enter_context(span.current())
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scope.close()
        if self._own_loop:
            self._end(self._outcome(error))
        else:
            await off_loop(partial(self._end, self._outcome(error)))

    def _begin(self, wait: bool = True) -> RecordedSpan:
        agent, bound = self._agent, self._bound
        agent.checkpoint()
        if not agent.capability.allows(f"model:{bound.model}"):
            raise Stop("model", f"This agent does not have the grant model:{bound.model}.")
        agent.begin_work()
        try:
            hold = self._hold = self._held(wait)
        except BaseException:
            agent.end_work()
            raise
        self.max_output_tokens, self.iteration = hold.output_tokens, hold.iteration
        agent.attempt = agent.attempt + 1 if self._retry else 1
        self._identity = {"iteration": hold.iteration, "attempt": agent.attempt}
        try:
            self._span = agent.open_span("model.request", self._opening(hold), hold.granted_ns)
        except BaseException:
            self._end(_NOT_SENT)
            raise
        return self._span

    def _held(self, wait: bool) -> Hold:
        """Bytes are far more than tokens, so the input is counted before it is refused."""
        hold = partial(self._agent.meter.hold, retry=self._retry, least_tokens=self._least)
        try:
            uncounted = partial(hold, least_tokens=self._least_uncounted, wait=wait)
            return uncounted(self._bound, self.max_output_tokens, self._check)
        except Stop as stop:
            if not self._count or stop.code not in ("budget_usd", "unbounded_input"):
                raise
            if not wait:
                raise WouldWait from None
        self._bound = replace(self._bound, counted_tokens=self._count())
        return hold(self._bound, self.max_output_tokens, self._check)

    def _check(self) -> int:
        if self._abandoned.is_set():
            raise Cancelled("cancelled", "The task that waited for this request was cancelled.")
        return self._agent.checkpoint()

    def _outcome(self, error: BaseException | None) -> Receipt:
        return self._receipt or (read_failure(error) if error else Receipt())

    def _end(self, receipt: Receipt) -> None:
        hold, self._hold = self._hold, None
        assert hold
        meter, charge = self._agent.meter, Charge(hold.nano, known=False)
        try:
            charge = meter.charge(self._bound, hold, receipt)
            if self._span:
                self._span.write("usage", self._closing(receipt, charge))
        finally:
            meter.settle(hold, charge)
            self.charge = charge
            if self._span:
                self._span.end()
            self._agent.end_work()

    def _opening(self, hold: Hold) -> dict[str, Any]:
        bound = self._bound
        return self._identity | {
            "model": bound.model,
            "provider": bound.provider,
            "endpoint": self._agent.capability.backend,
            "messageCount": bound.message_count,
            "toolCount": bound.tool_count,
            "maxOutputTokens": hold.output_tokens,
            "heldUSD": to_usd(hold.nano),
            "unbounded": "; ".join(self._agent.meter.beyond_hold(bound)) or None,
            **self._described,
        }

    def _closing(self, receipt: Receipt, charge: Charge) -> dict[str, Any]:
        counted = charge.known and (charge.usage or receipt.usage)
        listed = charge.list_nano if charge.list_nano != charge.nano else None
        return {
            **self._identity,
            "model": receipt.model or self._bound.model,
            "provider": self._bound.provider,
            "responseId": receipt.response_id,
            "requestId": receipt.request_id,
            "conversationId": self._conversation,
            "finishReason": receipt.finish_reason,
            **(msgspec.to_builtins(counted) if counted else {}),
            "usageKnown": None if counted or receipt.error_code else False,
            "priceSource": charge.source,
            "priceCertainty": charge.certainty,
            "priceAdvice": charge.advice,
            "listUSD": listed and to_usd(listed),
            "statusCode": receipt.status,
            "errorCode": receipt.error_code,
            "message": receipt.message,
            "costUSD" if charge.known else "unknownUSD": to_usd(charge.nano),
        }
