"""OpenAI's Responses API."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from dispatcher.budget.calls import Bound, Receipt
from dispatcher.models.api import AskedCall, Json, Response, part
from dispatcher.models.bounds import bound_of, provider_of, providers_tools
from dispatcher.models.receipts import read_reply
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

_COUNTED = frozenset(
    "model input instructions tools tool_choice parallel_tool_calls reasoning text truncation "
    "conversation previous_response_id personality".split()
)
_ENDINGS = ("completed", "incomplete", "failed", "cancelled")
# The items that ask the program to act, each with the field that holds its arguments.
_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "local_shell_call": "action",
    "shell_call": "action",
    "computer_call": "action",
    "apply_patch_call": "operation",
}


class ResponsesWire:
    """A `Wire`. The backend's address ends in `/v1`."""

    path = "/responses"

    def __init__(self, backend: str) -> None:
        self._provider = provider_of(backend)

    def bound(self, body: Json) -> Bound:
        model, tools = str(body.get("model")), _tools(body)
        bound = bound_of(body, model, self._provider)
        unbounded = [*bound.unbounded, *providers_tools(tools)]
        if part(body, "prompt_cache_options", "ttl") == "12h":
            unbounded.append("12-hour cache writes")
        return replace(bound, unbounded=tuple(dict.fromkeys(unbounded)), tool_count=len(tools))

    def capped(self, body: Json, output_tokens: int) -> Json:
        return body | {"max_output_tokens": lowered(body.get("max_output_tokens"), output_tokens)}

    def usage(self, reply: Json | Iterable[Json]) -> Receipt:
        reply = joined(self.stream(), reply)
        if reply.get("status") in ("queued", "in_progress"):
            return Receipt(response_id=word(reply.get("id")) or None)
        ending = word(part(reply, "incomplete_details", "reason") or reply.get("status"))
        return replace(read_reply(reply, self._provider), finish_reason=ending or None)

    def refusal(self, message: str) -> Response:
        kind = "budget_exceeded"  # Codex retries on 402, and hides the message of a 429.
        return Response(400, {"error": {"message": message, "type": kind, "code": kind}})

    def counter(self, body: Json) -> Counter | None:
        if body.get("prompt"):
            return None  # The counter would not see a stored prompt.
        return counter_of("/responses/input_tokens", body, _COUNTED)

    def stream(self) -> "ResponsesStream":
        return ResponsesStream()

    def offered(self, body: Json) -> Iterator[str]:
        return _names(_tools(body))

    def asked(self, reply: Json) -> Iterator[AskedCall]:
        for item in objects(reply.get("output")):
            if field := _CALLS.get(kind := word(item.get("type"))):
                name = word(item.get("name")) or kind.removesuffix("_call")
                yield AskedCall(word(item.get("call_id")), name, item.get(field), {})

    def answered(self, body: Json) -> Iterator[Answer]:
        for item in objects(body.get("input")):
            if word(item.get("type")).endswith("_call_output"):
                yield Answer(word(item.get("call_id")), item.get("status") == "failed")


class ResponsesStream:
    """A `Stream`. Its last event holds the whole response, though some hosts leave out items."""

    def __init__(self) -> None:
        self._response: Json = {}
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        kind = word(event.get("type")).removeprefix("response.")
        if kind in _ENDINGS:
            self._response = an_object(event.get("response")) | {"status": kind}
        elif kind == "created":
            self._response = {"id": part(event, "response", "id"), "status": "in_progress"}
        elif kind == "output_item.done":
            item = an_object(event.get("item"))
            is_call = word(item.get("type")).endswith("_call")
            self._items.append(
                item if is_call else {name: item.get(name) for name in ("type", "id")}
            )

    def reply(self) -> Json:
        if self._items and not self._response.get("output"):
            return self._response | {"output": self._items}
        return self._response


def _tools(body: Json) -> list[Json]:
    """Tools can also travel as items of the input, as Codex's do."""
    kinds = ("additional_tools", "tool_search_output")
    items = [item for item in objects(body.get("input")) if item.get("type") in kinds]
    return [tool for place in (body, *items) for tool in objects(place.get("tools"))]


def _names(tools: Any) -> Iterator[str]:
    for tool in objects(tools):
        if tool.get("type") == "namespace":
            yield from _names(tool.get("tools"))
        else:
            yield word(tool.get("name") or tool.get("type"))
