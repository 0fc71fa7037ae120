"""OpenAI's chat completions, for servers that keep to the format only roughly."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlsplit

from dispatcher.budget.calls import Bound, Receipt
from dispatcher.models.api import (
    FINISHED,
    AskedCall,
    Conversation,
    Json,
    Response,
    Step,
    effort_of,
    no_reply,
    part,
    unique_id,
)
from dispatcher.models.bounds import CAP_FIELDS, bound_of, provider_of
from dispatcher.models.receipts import read_reply
from dispatcher.models.wire import Answer, Counter, an_object, joined, lowered, objects, word

_OPENAI_HOSTS = re.compile(r"(.*\.)?(openai\.com|(openai|cognitiveservices|ai)\.azure\.com)")
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
# Reasoning models of several providers reject a conversation that comes back without these.
_ECHOED = ("reasoning_content", "reasoning_details", "extra_content")
_WHOLE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token")
_LOCAL_BUDGETS = ("thinking_budget_tokens", "thinking_token_budget")  # llama.cpp's, and vLLM's.


def needs_key(backend: str) -> bool:
    """Say whether a backend is OpenAI's own, directly or on Azure."""
    return bool(_OPENAI_HOSTS.fullmatch(urlsplit(backend).hostname or ""))


def openai_headers(key: str) -> dict[str, str]:
    """Give the headers that OpenAI's SDK would send."""
    given = {name: os.environ.get(variable) for name, variable in _ACCOUNT_HEADERS.items()}
    given["Authorization"] = key and f"Bearer {key}"
    return {name: value for name, value in given.items() if value}


class ChatApi:
    """A `ModelApi` and a `Wire`. Servers disagree, so it learns from their rejections."""

    path = "/chat/completions"
    least_thinking = 1
    thinking_caveat: str | None = None

    def __init__(self, backend: str) -> None:
        self._provider, is_openai = provider_of(backend), needs_key(backend)
        self.address, self.needs_key = backend, is_openai
        # OpenAI rejects the old name for some models, and both names together. Ollama and others
        # silently ignore the new one, which would void the hold; a rejection at least is seen.
        self._cap_field = "max_completion_tokens" if is_openai else "max_tokens"
        self._local_fields = not is_openai and self._provider not in ("google", "vertex")

    def bound(self, body: Json) -> Bound:
        return bound_of(body, str(body.get("model")), self._provider)

    def capped(self, body: Json, output_tokens: int) -> Json:
        names = [name for name in CAP_FIELDS if body.get(name) is not None] or [self._cap_field]
        body = body | {name: lowered(body.get(name), output_tokens) for name in names}
        for name, budget in (("reasoning", "max_tokens"), ("thinking", "budget_tokens")):
            if type(asked := part(body, name, budget)) is int and asked >= output_tokens:
                body[name] = body[name] | {budget: output_tokens * 3 // 4}
        if body.get("stream"):
            options = an_object(body.get("stream_options"))
            body["stream_options"] = options | {"include_usage": True}
        return body

    def usage(self, reply: Json | Iterable[Json]) -> Receipt:
        return read_reply(joined(self.stream(), reply), self._provider)

    def refusal(self, message: str) -> Response:
        kind = "budget_exceeded"
        return Response(400, {"error": {"message": message, "type": kind, "code": kind}})

    def counter(self, body: Json) -> Counter | None:
        return None  # The format has none.

    def stream(self) -> "ChatStream":
        return ChatStream()

    def offered(self, body: Json) -> Iterator[str]:
        for tool in objects(body.get("tools")):
            kind = word(tool.get("type"))
            yield word(part(tool, kind or "function", "name")) or kind

    def asked(self, reply: Json) -> Iterator[AskedCall]:
        for choice in objects(reply.get("choices")):
            for call in objects(part(choice, "message", "tool_calls")):
                tool = an_object(call.get("function") or call.get("custom"))
                arguments = tool.get("arguments", tool.get("input"))
                yield AskedCall(word(call.get("id")), word(tool.get("name")), arguments, {})

    def answered(self, body: Json) -> Iterator[Answer]:
        results = (each for each in objects(body.get("messages")) if each.get("role") == "tool")
        return (Answer(word(each.get("tool_call_id"))) for each in results)

    def headers(self, key: str) -> dict[str, str]:
        return openai_headers(key)

    def encode(self, conversation: Conversation, tools: Sequence[Json]) -> Json:
        model, messages, thinking = conversation
        sent = [{name: value for name, value in m.items() if name != "id"} for m in messages]
        body = {"model": model, "messages": sent} | ({"tools": list(tools)} if tools else {})
        return body if thinking is None else body | self._thinking_fields(thinking)

    def decode(self, reply: Json) -> Step:
        choice = an_object(part(reply, "choices", 0))
        error = reply.get("error") or choice.get("error")
        if error or not isinstance(message := choice.get("message"), dict):
            raise no_reply(error, "a chat completion")
        asked = message.get("tool_calls") or []
        calls: dict[str, AskedCall] = {}
        for call in map(an_object, asked if isinstance(asked, list) else [asked]):
            id, function = unique_id(call.get("id"), calls), an_object(call.get("function"))
            name = str(function.get("name") or "unnamed")
            calls[id] = AskedCall(id, name, function.get("arguments"), _echo(call))
        ending = str(choice.get("finish_reason") or "none")
        if ending.lower() in _WHOLE or (calls and ending in ("tool_calls", "tool_use")):
            ending = FINISHED
        text = _text(message.get("content") or message.get("refusal"))
        return Step(text, list(calls.values()), ending, _echo(message))

    def adapt(self, rejection: str) -> bool:
        if self._cap_field == "max_tokens" and "max_completion_tokens" in rejection:
            self._cap_field = "max_completion_tokens"
            return True
        local = ("chat_template_kwargs", *_LOCAL_BUDGETS)
        if self._local_fields and any(name in rejection for name in local):
            self._local_fields = False
            return True
        return False

    def _thinking_fields(self, budget: int) -> Json:
        if self._provider == "openrouter":
            return {"reasoning": {"max_tokens": budget} if budget else {"enabled": False}}
        if self._provider == "anthropic":
            on = {"type": "enabled", "budget_tokens": budget}
            return {"thinking": on if budget else {"type": "disabled"}}
        fields: Json = {"reasoning_effort": effort_of(budget)}
        if self._local_fields:
            fields["chat_template_kwargs"] = {"enable_thinking": bool(budget)}
            fields |= dict.fromkeys(_LOCAL_BUDGETS if budget else (), budget)
        return fields


class ChatStream:
    """A `Stream`. Usage before every choice has finished is a running count."""

    def __init__(self) -> None:
        self._reply: Json = {}
        self._endings: dict[str, str | None] = {}
        self._calls: dict[tuple[str, str], tuple[str, str, list[str]]] = {}

    def add(self, event: Json) -> None:
        for choice in objects(event.get("choices")):
            index = str(choice.get("index") or 0)
            self._endings[index] = choice.get("finish_reason") or self._endings.get(index)
            for piece in objects(part(choice, "delta", "tool_calls")):
                self._add_call(index, piece)
        ended = self._endings and all(self._endings.values())
        kept = ("id", "service_tier", "error", *(["usage"] if ended else []))
        self._reply |= {name: event[name] for name in kept if event.get(name)}

    def _add_call(self, choice: str, piece: Json) -> None:
        key = choice, str(piece.get("index", piece.get("id")))
        id, name, pieces = self._calls.get(key) or ("", "", [])
        tool = an_object(piece.get("function") or piece.get("custom"))
        pieces.append(word(tool.get("arguments") or tool.get("input")))
        self._calls[key] = id or word(piece.get("id")), name or word(tool.get("name")), pieces

    def reply(self) -> Json:
        calls = [
            {"id": id, "function": {"name": name, "arguments": "".join(pieces)}}
            for id, name, pieces in self._calls.values()
        ]
        choice: Json = {"finish_reason": next(iter(self._endings.values()), None)}
        if calls:
            choice["message"] = {"tool_calls": calls}
        return self._reply | {"choices": [choice]}


def _echo(message: Json) -> Json:
    return {key: message[key] for key in _ECHOED if message.get(key) is not None}


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(_text(an_object(piece).get("text")) for piece in content)
    return content if isinstance(content, str) else ""
