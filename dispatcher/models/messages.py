"""Anthropic's Messages API."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from dispatcher.budget.calls import Bound, Receipt
from dispatcher.models.api import AskedCall, Json, Response, part
from dispatcher.models.bounds import bound_of, provider_of
from dispatcher.models.receipts import read_reply, read_status
from dispatcher.models.wire import (
    Answer,
    Counter,
    an_object,
    counter_of,
    joined,
    lowered,
    objects,
    word,
)

MIN_THINKING_TOKENS = 1024
_COUNTED = frozenset(
    "model messages system tools tool_choice thinking cache_control context_management "
    "mcp_servers output_config speed".split()
)
_TURNED_AWAY = {"overloaded_error": 529, "rate_limit_error": 429}


class MessagesWire:
    """A `Wire`. The backend's address ends in `/v1`."""

    path = "/messages"

    def __init__(self, backend: str) -> None:
        self._provider = provider_of(backend)

    def bound(self, body: Json) -> Bound:
        bound = bound_of(body, str(body.get("model")), self._provider)
        resumed = ("resumption",) if part(body, "resumption", "token") else ()
        earlier = word(part(body, "thread", "previous_message_id")) or None
        return replace(bound, follows=earlier, hidden=(*bound.hidden, *resumed))

    def capped(self, body: Json, output_tokens: int) -> Json:
        cap = lowered(body.get("max_tokens"), output_tokens)
        capped, budget = body | {"max_tokens": cap}, part(body, "thinking", "budget_tokens")
        if cap != body.get("max_tokens") and type(budget) is int and budget >= cap:
            on = body["thinking"] | {"budget_tokens": max(cap * 3 // 4, MIN_THINKING_TOKENS)}
            capped["thinking"] = on if cap > MIN_THINKING_TOKENS else {"type": "disabled"}
        return capped

    def usage(self, reply: Json | Iterable[Json]) -> Receipt:
        reply = joined(self.stream(), reply)
        kind = word(part(reply, "error", "type"))
        if kind in _TURNED_AWAY and reply.keys() <= {"type", "error", "request_id"}:
            return read_status(_TURNED_AWAY[kind], kind)
        return read_reply({"type": "message"} | reply, self._provider)

    def refusal(self, message: str) -> Response:
        # On any other error, Claude Code tries older models or retries in silence.
        error = {"type": "billing_error", "message": message}
        return Response(402, {"type": "error", "error": error})

    def counter(self, body: Json) -> Counter | None:
        if body.get("container") or body.get("thread") or part(body, "resumption", "token"):
            return None  # The counter would not see what these bring in.
        return counter_of("/messages/count_tokens", body, _COUNTED)

    def stream(self) -> "MessagesStream":
        return MessagesStream()

    def offered(self, body: Json) -> Iterator[str]:
        return (word(tool.get("name") or tool.get("type")) for tool in objects(body.get("tools")))

    def asked(self, reply: Json) -> Iterator[AskedCall]:
        for block in objects(reply.get("content")):
            if block.get("type") == "tool_use":
                name = word(block.get("name"))
                yield AskedCall(word(block.get("id")), name, block.get("input"), {})

    def answered(self, body: Json) -> Iterator[Answer]:
        for message in objects(body.get("messages")):
            for block in objects(message.get("content")):
                if block.get("type") == "tool_result":
                    yield Answer(word(block.get("tool_use_id")), bool(block.get("is_error")))


class MessagesStream:
    """A `Stream`. The input is stated at the start, and the output with the stop reason."""

    def __init__(self) -> None:
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[str, Json] = {}
        self._inputs: dict[str, list[str]] = {}

    def add(self, event: Json) -> None:
        kind, index = event.get("type"), str(event.get("index"))
        if kind == "content_block_delta":
            if index in self._inputs:
                self._inputs[index].append(word(part(event, "delta", "partial_json")))
        elif kind == "content_block_start":
            block = self._blocks[index] = an_object(event.get("content_block"))
            if block.get("type") == "tool_use":
                self._inputs[index] = []
        elif kind == "message_start":
            self._message = dict(an_object(event.get("message")))
            self._usage = an_object(self._message.get("usage")) | {"output_tokens": None}
        elif kind == "message_delta":
            self._message |= an_object(event.get("delta"))
            counts = an_object(event.get("usage")).items()  # They are totals, and replace.
            self._usage |= {name: count for name, count in counts if count is not None}
        elif kind == "error":
            self._message["error"] = event.get("error")

    def reply(self) -> Json:
        inputs = {index: "".join(pieces) for index, pieces in self._inputs.items()}
        blocks = [
            block | {"input": inputs[index]} if inputs.get(index) else block
            for index, block in self._blocks.items()
        ]
        if not (self._usage or blocks):
            return self._message
        ended = self._message.get("stop_reason")
        usage = self._usage if ended else self._usage | {"output_tokens": None}
        return self._message | {"usage": usage, "content": blocks}
