"""A conversation of our own in OpenAI's Responses API, of which the provider stores nothing."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import from_json

from dispatcher.models.api import (
    CUT_SHORT,
    FILTERED,
    FINISHED,
    NATIVE,
    AskedCall,
    Conversation,
    Json,
    Step,
    effort_of,
    no_reply,
    part,
    unique_id,
)
from dispatcher.models.chat import needs_key, openai_headers
from dispatcher.models.responses import ResponsesWire
from dispatcher.models.wire import objects, word

_ENDINGS = {"max_output_tokens": CUT_SHORT, "content_filter": FILTERED}
_ABOUT_INCLUDE = re.compile(r"""encrypted.content|["'`]include\b""", re.IGNORECASE)


class ResponsesApi(ResponsesWire):
    """A `ModelApi`. Reasoning comes encrypted, and goes back with each later step."""

    least_thinking = 1
    thinking_caveat: str | None = None

    def __init__(self, backend: str) -> None:
        super().__init__(backend)
        self.address, self.needs_key = backend, needs_key(backend)
        self._include = {"include": ["reasoning.encrypted_content"]}

    def headers(self, key: str) -> dict[str, str]:
        return openai_headers(key)

    def encode(self, conversation: Conversation, tools: Sequence[Json]) -> Json:
        model, messages, thinking = conversation
        body: Json = {"model": model, "store": False, **self._include}
        if thinking is not None:
            body["reasoning"] = {"effort": effort_of(thinking)}
        if tools:
            # Left out, `strict` is on, and makes every optional argument required.
            body["tools"] = [{"type": "function", **t["function"], "strict": False} for t in tools]
        if system := [m["content"] for m in messages if m["role"] == "system"]:
            body["instructions"] = "\n\n".join(system)
        return body | {"input": [i for m in messages if m["role"] != "system" for i in _items(m)]}

    def decode(self, reply: Json) -> Step:
        if reply.get("error") or not isinstance(reply.get("output"), list):
            raise no_reply(reply.get("error"), "a response")
        items = [{k: v for k, v in i.items() if v is not None} for i in objects(reply["output"])]
        status, calls = str(reply.get("status") or "none"), _calls(items)
        reason = word(part(reply, "incomplete_details", "reason")) or status
        ending = FINISHED if status == "completed" else _ENDINGS.get(reason, reason)
        said = [item for item in items if item.get("type") == "message"]
        final = [item for item in said if item.get("phase") == "final_answer"] or said
        pieces = [piece for item in final for piece in objects(item.get("content"))]
        if any(piece.get("type") == "refusal" for piece in pieces):
            ending = FILTERED
        text = "".join(word(piece.get("text") or piece.get("refusal")) for piece in pieces)
        return Step(text, calls, ending, native=items if _stands_alone(items) else None)

    def adapt(self, rejection: str) -> bool:
        if not (self._include and _ABOUT_INCLUDE.search(rejection)):
            return False
        self._include = {}  # A model that does not reason.
        return True


def _calls(items: list[Json]) -> list[AskedCall]:
    """Give the calls among these items, and mend each item so that it can be sent back."""
    calls: dict[str, AskedCall] = {}
    for item in (item for item in items if item.get("type") == "function_call"):
        id, name = unique_id(item.get("call_id"), calls), word(item.get("name")) or "unnamed"
        given = item.get("arguments")
        if item.get("status") == "incomplete":
            given = word(given).rstrip().removesuffix("}") or "{"  # So that it cannot run.
        calls[id] = AskedCall(id, name, given, {})
        item |= {"call_id": id, "name": name}
    return list(calls.values())


def _stands_alone(items: list[Json]) -> bool:
    """A bare id would send the provider to its store, and a broken call is rejected."""
    for item in items:
        bare = not (item.get("encrypted_content") or item.get("content"))
        if item.get("type") == "reasoning" and bare:
            return False
        if item.get("type") == "function_call" and not _is_whole(item.get("arguments")):
            return False
    return not items or items[-1].get("type") != "reasoning"


def _is_whole(arguments: object) -> bool:
    try:
        return isinstance(from_json(word(arguments)), dict)
    except ValueError:
        return False


def _items(message: Mapping[str, Any]) -> list[Json]:
    role, content = message["role"], message["content"]
    if NATIVE in message:
        return list(message[NATIVE])
    if role == "tool":
        id = message["tool_call_id"]
        return [{"type": "function_call_output", "call_id": id, "output": content}]
    said = [{"type": "message", "role": role, "content": content}]
    calls = message.get("tool_calls", ())
    asked = [{"type": "function_call", "call_id": c["id"], **c["function"]} for c in calls]
    return (said if content or role == "user" else []) + asked
