"""One model call of the program's: held, relayed as it comes, and settled however it ends."""

import asyncio
import json
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

import httpx2

from dispatcher.budget.calls import Receipt
from dispatcher.hosts.gateway.link import Link
from dispatcher.hosts.gateway.replies import ReplyReader
from dispatcher.hosts.gateway.upstreams import Route
from dispatcher.models.api import AskedCall, Json, part
from dispatcher.models.chat import ChatApi
from dispatcher.models.counting import count_tokens
from dispatcher.models.receipts import read_failure
from dispatcher.models.transport import Transport
from dispatcher.run.call import ModelCall
from dispatcher.run.state import AgentState

LEAST_OUTPUT_TOKENS = 4096
_REWORDINGS = 3
_NAMES_A_CAP = re.compile(r"max_?(completion_?|output_?|new_?)?tokens|context length", re.I)
_CUT_SHORT = ("max_tokens", "length", "max_output_tokens", "MAX_TOKENS")


class Exchange:
    """`run` raises `Stop` for a refusal, and the client's own errors for a fault upstream."""

    def __init__(self, link: Link, route: Route, body: Json, raw: bytes, agent: AgentState) -> None:
        self._link, self._wire = link, route.wire
        self._body, self._raw, self._clock = body, raw, agent.tree.ledger.clock
        self._reader: ReplyReader | None = None
        self._request_id: str | None = None
        self.bound = route.wire.bound(body)
        self.receipt = Receipt()
        self.heard_ns = 0
        """When the reply's latest bytes came."""
        most = agent.tree.ledger.limits.max_output_tokens
        most = min(most, link.upstream.output_limits.get(self.bound.model, most))
        self.call = ModelCall(
            agent,
            self.bound,
            min(most, self.bound.output_tokens or most),
            least_tokens=LEAST_OUTPUT_TOKENS,
            count=partial(_count, link, route, body),
            own_loop=True,
            described={"endpoint": link.upstream.origin, "apiMode": route.api},
            # What `claude -p --output-format json` prints has this id and no other.
            conversation=link.headers.get("x-claude-code-session-id"),
        )
        self._agent = agent

    @property
    def cut_by_us(self) -> bool:
        """Whether the reply ended at a cap that is not the program's own."""
        lowered = self.call.max_output_tokens != self.bound.output_tokens
        return lowered and self.receipt.finish_reason in _CUT_SHORT

    def asked(self) -> Iterator[AskedCall]:
        """Give the tool calls that have come so far."""
        return self._wire.asked(self._reader.reply() if self._reader else {})

    async def run(self) -> None:
        async with self.call:
            try:
                async with asyncio.timeout(self._agent.seconds_left):
                    await self._relay()
            except BaseException as error:
                self._settle(error)
                raise
            self._settle(None)
        await self._link.end()

    def _settle(self, error: BaseException | None) -> None:
        receipt = self._reader.receipt(self._reader.reply()) if self._reader else Receipt()
        usage = receipt.usage
        is_whole = receipt.stated_nano or (usage and usage.output_tokens is not None)
        if error and not (is_whole or receipt.status):
            failed = read_failure(error)
            code = "hung_up" if isinstance(error, asyncio.CancelledError) else failed.error_code
            free = failed.free and not self._reader
            receipt = replace(receipt, free=free, status=failed.status, error_code=code)
        self.receipt = replace(receipt, request_id=self._request_id)
        self.call.settle(self.receipt)

    async def _relay(self) -> None:
        cap = self.call.max_output_tokens
        for left in reversed(range(_REWORDINGS + 1)):
            sent = self._wire.capped(self._body, cap)
            async with self._link.forwarded(self._encoded(sent)) as response:
                if left and response.status_code in (400, 422) and sent != self._body:
                    await response.aread()
                    if lower := self._after_rejection(response.text, cap):
                        cap = lower
                        continue
                await self._pass_on(response, sent)
                return

    def _after_rejection(self, text: str, cap: int) -> int | None:
        """Give a cap to try again with, where the one that we added is what was rejected."""
        if self.bound.output_tokens or not _NAMES_A_CAP.search(text):
            return None
        if isinstance(self._wire, ChatApi) and str(cap) not in text and self._wire.adapt(text):
            return cap
        if str(cap) not in text:
            return None
        told = [n for n in map(int, re.findall(r"\b\d{4,9}\b", text)) if n < cap]
        if told and "context" not in text:  # What a context has room for changes with each call.
            most = max(told) - ("exclusive" in text)
            self._link.upstream.output_limits[self.bound.model] = most
            return most
        return max(told, default=cap) // 4

    async def _pass_on(self, response: httpx2.Response, sent: Json) -> None:
        headers, link, option = response.headers, self._link, ("stream_options", "include_usage")
        self._request_id = headers.get("request-id") or headers.get("x-request-id")
        is_stream = response.is_success and "event-stream" in headers.get("content-type", "")
        hide_usage = bool(part(sent, *option) and not part(self._body, *option))
        reader = self._reader = ReplyReader(self._wire, response.status_code, is_stream, hide_usage)
        await link.start(response)
        async for chunk in response.aiter_bytes():
            self.heard_ns = self._clock.now()
            await link.write(reader.passed(chunk))
        await link.write(reader.ended())

    def _encoded(self, sent: Json) -> bytes:
        if sent == self._body:
            return self._raw
        # Half of a surrogate pair goes out as the escape that it came as.
        text = json.dumps(sent, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace")


def _count(link: Link, route: Route, body: Json) -> int | None:
    headers = {
        k.title(): v for k, v in link.onward_headers.items() if k != "accept" and v.isascii()
    }
    query = "&".join(pair for pair in link.query.split("&") if pair != "alt=sse")
    with closing(Transport(route.backend, headers)) as transport:
        return count_tokens(route.wire, body, transport, query)
