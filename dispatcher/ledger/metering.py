"""One attempt at a model call: held before it starts, and settled and recorded however it ends."""

from __future__ import annotations

import json
from bisect import bisect_left
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from dispatcher.cancellation import Cancellation
from dispatcher.errors import Cancelled, Stop
from dispatcher.ledger.account import Hold
from dispatcher.ledger.usage import part, read_failure, read_tokens
from dispatcher.threads import off_loop
from shp_trace.core.money import to_usd
from shp_trace.core.prices import Prices, Rate, Tokens

if TYPE_CHECKING:
    from dispatcher.recorder import RecordedSpan
    from dispatcher.request import Request

TEMPLATE_TOKENS = 1024  # What a server may add around a request.


@dataclass(frozen=True)
class Sent:
    """An earlier request, and the input tokens that it was billed."""

    model: str
    body: bytes
    tokens: int


def unpriced(kind: type[Stop], prices: Prices, model: str, provider: str | None) -> Stop:
    """Word the stop for a model whose calls no cap could hold."""
    reason = (
        f"The model {prices.why_unpriced(model, provider)}, so no cap can hold. "
        "Give its rates in a price file (--prices); 0 is a price."
    )
    return kind("unpriced_model", reason, asked=f"model:{model}", limit="a price")


class ModelCall:
    """Use with `with` or `async with`. Send `max_output_tokens`, then `settle` the reply."""

    def __init__(
        self, request: Request, body: Any, model: str, provider: str | None, most: int, retry: bool
    ) -> None:
        self._request, self._shared = request, request._shared
        self._body, self._model, self._provider = body, model, provider
        self._retry = retry and request.iteration is not None
        self._abandoned = Cancellation()
        self._hold: Hold | None = None
        self._span: RecordedSpan | None = None
        self._reply: Any = None
        self._scope = ExitStack()
        self.max_output_tokens = most
        """The cap to send with the request. The hold covers no more."""

    def settle(self, reply: Any) -> None:
        """Take the provider's reply, or just its usage. Without counts, the cost is unknown."""
        self._reply = reply

    def __enter__(self) -> Self:
        self._scope.enter_context(self._begin().current())
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scope.close()
        self._end(error)

    async def __aenter__(self) -> Self:
        try:
            span = await off_loop(self._begin, self._abandoned.set)
        except BaseException as error:
            if self._hold:  # Granted just as the task was cancelled.
                await off_loop(partial(self._end, error, sent=False))
            raise
        self._scope.enter_context(span.current())
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scope.close()
        await off_loop(partial(self._end, error))

    def _begin(self) -> RecordedSpan:
        request, ledger = self._request, self._shared.ledger
        cost = self._worst_case()
        request._begin_work()
        try:
            most = self.max_output_tokens
            hold = self._hold = ledger.hold(request._account, cost, most, self._retry, self._check)
        except BaseException:
            ledger.end_work(request._account)
            raise
        self.max_output_tokens = hold.output_tokens
        request._attempt = request._attempt + 1 if self._retry else 1
        self._identity = {"iteration": hold.iteration, "attempt": request._attempt}
        self._named = {"model": self._model, "provider": self._provider}
        try:
            self._span = request.open_span("model.request", self._opening(hold), hold.granted_ns)
        except BaseException as error:
            self._end(error, sent=False)
            raise
        return self._span

    def _check(self) -> int:
        if self._abandoned.is_set():
            raise Cancelled("cancelled", "The task that waited for this request was cancelled.")
        return self._request.checkpoint()

    def _worst_case(self) -> partial[int]:
        now, prices = self._request.checkpoint(), self._shared.prices
        if not self._request.capability.allows(f"model:{self._model}"):
            raise Stop("model", f"This agent does not have the grant model:{self._model}.")
        self._bytes = _serialized(self._body)
        tokens = len(self._bytes) + TEMPLATE_TOKENS
        if (last := self._request._last_sent) and last.model == self._model:
            tokens = min(tokens, last.tokens + _bytes_added(last.body, self._bytes))
        rate = prices.dearest(self._model, self._provider, at_ns=now, input_tokens=tokens)
        if rate is None:
            raise unpriced(Stop, prices, self._model, self._provider)
        return partial(_dearest_cost, rate, tokens, b"1h" in self._bytes and b"ttl" in self._bytes)

    def _opening(self, hold: Hold) -> dict[str, Any]:
        messages, tools = part(self._body, "messages"), part(self._body, "tools")
        return {
            **self._identity,
            **self._named,
            "endpoint": self._request.backend,
            "messageCount": len(messages) if isinstance(messages, list) else None,
            "toolCount": len(tools) if isinstance(tools, list) else None,
            "maxOutputTokens": hold.output_tokens,
            "heldUSD": to_usd(hold.nano),
        }

    def _end(self, error: BaseException | None, sent: bool = True) -> None:
        hold, self._hold = self._hold, None
        assert hold
        ledger, nano, now = self._shared.ledger, None, self._shared.ledger.clock.now()
        try:
            nano, facts = self._outcome(error, now) if sent else (0, {"errorCode": "not_sent"})
            amount = (
                {"unknownUSD": to_usd(hold.nano)} if nano is None else {"costUSD": to_usd(nano)}
            )
            if self._span:
                self._span.write("usage", self._identity | self._named | facts | amount, now)
        finally:
            ledger.settle(hold, nano)
            if self._span:
                self._span.end()
            ledger.end_work(hold.account)

    def _outcome(self, error: BaseException | None, now: int) -> tuple[int | None, dict[str, Any]]:
        reply, prices = self._reply, self._shared.prices
        if reply is None and error:
            free, status, code = read_failure(error)
            facts = {"statusCode": status, "errorCode": code, "message": str(error)}
            return 0 if free else None, facts
        said = {
            "responseId": part(reply, "id") or part(reply, "provider_response_id"),
            "finishReason": part(reply, "choices", 0, "finish_reason")
            or part(reply, "stop_reason"),
        }
        facts = {name: text for name, text in said.items() if isinstance(text, str)}
        tokens = read_tokens(reply)
        rate = tokens and prices.rate(
            self._model, self._provider, at_ns=now, input_tokens=tokens.input
        )
        if not tokens or not rate:
            return None, facts | {"usageKnown": False}
        self._request._last_sent = Sent(self._model, self._bytes, tokens.input)
        return rate.cost_nano(tokens), facts | token_fields(tokens) | {"priceSource": rate.source}


def token_fields(tokens: Tokens) -> dict[str, Any]:
    """Give counts under their names in a record."""
    return {
        "promptTokens": tokens.input,
        "completionTokens": tokens.output,
        "cachedTokens": tokens.cache_read,
        "cacheWriteTokens": tokens.cache_write,
        "cacheWrite1hTokens": tokens.cache_write_1h or None,
    }


def _dearest_cost(rate: Rate, sent: int, asks_for_an_hour: bool, output: int) -> int:
    return max(
        rate.cost_nano(Tokens(sent, output)),
        rate.cost_nano(Tokens(sent, output, cache_read=sent)),
        rate.cost_nano(Tokens(sent, output, 0, sent, sent * asks_for_an_hour)),
    )


def _serialized(body: Any) -> bytes:
    if isinstance(body, bytes):
        return body
    text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False, default=repr)
    return text.encode(errors="backslashreplace")


def _bytes_added(old: bytes, new: bytes) -> int:
    """Count all of `new` but the start and end that it shares with `old`, whatever its length."""
    most = min(len(old), len(new))
    head = bisect_left(range(1, most + 1), True, key=lambda n: old[:n] != new[:n])
    tail = bisect_left(range(1, most - head + 1), True, key=lambda n: old[-n:] != new[-n:])
    return len(new) - head - tail
