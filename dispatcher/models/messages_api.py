"""A conversation of our own in Anthropic's Messages API."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dispatcher.budget.calls import Bound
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
    unique_id,
)
from dispatcher.models.messages import MIN_THINKING_TOKENS, MessagesWire
from dispatcher.models.wire import an_object, objects, word

_CACHED = {"cache_control": {"type": "ephemeral"}}
_ENDINGS = {
    "end_turn": FINISHED,
    "stop_sequence": FINISHED,
    "max_tokens": CUT_SHORT,
    "model_context_window_exceeded": CUT_SHORT,
    "refusal": FILTERED,
}


class MessagesApi(MessagesWire):
    """A `ModelApi`. A request only adds to the last: caches and signatures cover its start."""

    least_thinking = MIN_THINKING_TOKENS

    def __init__(self, backend: str) -> None:
        super().__init__(backend)
        # Anthropic's SDK takes the address without its version, and OpenAI's with it.
        self.address = f"{backend.removesuffix('/v1')}/v1"
        self.needs_key = self._provider == "anthropic"
        self.thinking_caveat: str | None = None
        self._off = "disabled"
        self._caches_start = self._caches_end = True

    def bound(self, body: Json) -> Bound:
        return replace(super().bound(body), long_cache=False)  # We never ask for it.

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def encode(self, conversation: Conversation, tools: Sequence[Json]) -> Json:
        model, messages, thinking = conversation
        system = [_text(m["content"]) for m in messages if m["role"] == "system"]
        offered, turns = [_tool(each["function"]) for each in tools], _turns(messages)
        body: Json = {"model": model} | self._thinking_fields(thinking)
        if self._caches_start:
            # Siblings share the first two. With no tools, no later step would read the task.
            for blocks in filter(None, (offered, system, offered and turns[0]["content"])):
                blocks[-1] = blocks[-1] | _CACHED
        if self._caches_end and offered:
            body |= _CACHED  # The provider moves this one to the end of each request.
        start = {"tools": offered, "system": system}
        return body | {name: part for name, part in start.items() if part} | {"messages": turns}

    def decode(self, reply: Json) -> Step:
        if reply.get("error") or not isinstance(reply.get("content"), list):
            raise no_reply(reply.get("error"), "a message")
        reason = str(reply.get("stop_reason") or "none")
        # The provider writes empty text, and then rejects it.
        blocks = [
            dict(block)
            for block in objects(reply["content"])
            if block.get("type") != "text" or word(block.get("text")).strip()
        ]
        calls: dict[str, AskedCall] = {}
        for block in (block for block in blocks if block.get("type") == "tool_use"):
            id, name = unique_id(block.get("id"), calls), word(block.get("name")) or "unnamed"
            given = block.get("input")
            if block is blocks[-1] and _ENDINGS.get(reason) == CUT_SHORT:
                given = json.dumps(an_object(given))[:-1]  # Half a call can look like a whole one.
            calls[id] = AskedCall(id, name, given, {})
            block |= {"id": id, "name": name, "input": an_object(block.get("input"))}
        ending = FINISHED if calls and reason == "tool_use" else _ENDINGS.get(reason, reason)
        texts = (b.get("text") for b in objects(reply["content"]) if b.get("type") == "text")
        return Step("".join(map(word, texts)), list(calls.values()), ending, native=blocks)

    def adapt(self, rejection: str) -> bool:
        if "between_tools" in rejection and self._off == "disabled":
            self._off = "between_tools"
        elif "adaptive" in rejection and "enabled" in rejection and not self.thinking_caveat:
            self.thinking_caveat = "The model takes no budget, so it was given an effort instead."
        elif "cache_control" in rejection and self._caches_start:
            self._caches_start, self._caches_end = self._caches_end, False
        else:
            return False
        return True

    def _thinking_fields(self, budget: int | None) -> Json:
        if not budget:
            return {} if budget is None else {"thinking": {"type": self._off}}
        if not self.thinking_caveat:
            return {"thinking": {"type": "enabled", "budget_tokens": budget}}
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort_of(budget)}}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _tool(function: Json) -> Json:
    described = {"description": function["description"]} if function["description"] else {}
    return {"name": function["name"], **described, "input_schema": function["parameters"]}


def _turns(messages: Sequence[Mapping[str, Any]]) -> list[Json]:
    """The results of one step's calls go in one turn."""
    turns: list[Json] = []
    for message in messages:
        role = "assistant" if message["role"] == "assistant" else "user"
        if message["role"] != "system" and (blocks := _blocks(message)):
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
    return turns


def _blocks(message: Mapping[str, Any]) -> list[Json]:
    content = message["content"]
    if NATIVE in message:
        return list(message[NATIVE])
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
        return [result | ({"content": content} if content else {})]
    blocks = [_text(content or "")] if content or message["role"] == "user" else []
    for call in message.get("tool_calls", ()):
        name, given = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": given})
    return blocks
