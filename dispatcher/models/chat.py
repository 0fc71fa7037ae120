"""OpenAI's chat completions, for servers that keep to the format only roughly."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlsplit

from dispatcher.base.errors import Stop
from dispatcher.budget.calls import Bound, Receipt
from dispatcher.models.api import (
    FINISHED,
    AskedCall,
    Conversation,
    Json,
    Response,
    Step,
    new_call_id,
    part,
)
from dispatcher.models.bounds import CAP_FIELDS, bound_of, provider_of
from dispatcher.models.receipts import read_reply

_OPENAI_HOSTS = re.compile(r"(.*\.)?(openai\.com|(openai|cognitiveservices|ai)\.azure\.com)")
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
# Reasoning models of several providers reject a conversation that comes back without these.
_ECHOED = ("reasoning_content", "reasoning_details", "extra_content")
_WHOLE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token")
_LOCAL_BUDGETS = ("thinking_budget_tokens", "thinking_token_budget")  # llama.cpp's, and vLLM's.


def needs_key(backend: str) -> bool:
    """Say whether a backend is OpenAI's own, directly or on Azure."""
    return bool(_OPENAI_HOSTS.fullmatch(urlsplit(backend).hostname or ""))


class ChatApi:
    """A `ModelApi`. Servers disagree on the cap and on thinking, so it learns from rejections."""

    path = "/chat/completions"

    def __init__(self, backend: str) -> None:
        self._provider, is_openai = provider_of(backend), needs_key(backend)
        # OpenAI rejects the old name for some models, and both names together. Ollama and others
        # silently ignore the new one, which would void the hold; a rejection at least is seen.
        self._cap_field = "max_completion_tokens" if is_openai else "max_tokens"
        self._local_fields = not is_openai and self._provider not in ("google", "vertex")

    def bound(self, body: Json) -> Bound:
        return bound_of(body, str(body.get("model")), self._provider)

    def capped(self, body: Json, output_tokens: int) -> Json:
        names = [name for name in CAP_FIELDS if body.get(name) is not None] or [self._cap_field]
        body = body | dict.fromkeys(names, output_tokens)
        for name, budget in (("reasoning", "max_tokens"), ("thinking", "budget_tokens")):
            if type(asked := part(body, name, budget)) is int and asked >= output_tokens:
                body[name] = body[name] | {budget: output_tokens * 3 // 4}
        if body.get("stream"):
            body["stream_options"] = _object(body.get("stream_options")) | {"include_usage": True}
        return body

    def usage(self, reply: Json | Iterable[Json]) -> Receipt:
        return read_reply(reply if isinstance(reply, dict) else _joined(reply), self._provider)

    def refusal(self, message: str) -> Response:
        kind = "budget_exceeded"
        return Response(400, {"error": {"message": message, "type": kind, "code": kind}})

    def headers(self, key: str) -> dict[str, str]:
        given = {name: os.environ.get(variable) for name, variable in _ACCOUNT_HEADERS.items()}
        given["Authorization"] = key and f"Bearer {key}"
        return {name: value for name, value in given.items() if value}

    def encode(self, conversation: Conversation, tools: Sequence[Json]) -> Json:
        model, messages, thinking = conversation
        sent = [{name: value for name, value in m.items() if name != "id"} for m in messages]
        body = {"model": model, "messages": sent} | ({"tools": list(tools)} if tools else {})
        return body if thinking is None else body | self._thinking_fields(thinking)

    def decode(self, reply: Json) -> Step:
        choice = _object(part(reply, "choices", 0))
        error = reply.get("error") or choice.get("error")
        if error or not isinstance(message := choice.get("message"), dict):
            what = "holds an error" if error else "is not a chat completion"
            said = json.dumps(error) if error else None
            raise Stop("model_reply", f"The backend's reply {what}.", message=said)
        asked = message.get("tool_calls") or []
        calls: dict[str, AskedCall] = {}
        for call in map(_object, asked if isinstance(asked, list) else [asked]):
            given, function = call.get("id"), _object(call.get("function"))
            id = given if isinstance(given, str) and given not in ("", *calls) else new_call_id()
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
        effort = "low" if budget <= 1024 else "medium" if budget <= 8192 else "high"
        fields: Json = {"reasoning_effort": effort if budget else "none"}
        if self._local_fields:
            fields["chat_template_kwargs"] = {"enable_thinking": bool(budget)}
            fields |= dict.fromkeys(_LOCAL_BUDGETS if budget else (), budget)
        return fields


def _joined(events: Iterable[Json]) -> Json:
    """Keep what a stream says of its bill. Usage before the finish is a running count."""
    reply: Json = {}
    finish = None
    for event in events:
        finish = part(event, "choices", 0, "finish_reason") or finish
        kept = ("id", "service_tier", *(["usage"] if finish else []))
        reply |= {name: event[name] for name in kept if event.get(name)}
    return reply | {"choices": [{"finish_reason": finish}]}


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _echo(message: Json) -> Json:
    return {key: message[key] for key in _ECHOED if message.get(key) is not None}


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(_text(_object(piece).get("text")) for piece in content)
    return content if isinstance(content, str) else ""
