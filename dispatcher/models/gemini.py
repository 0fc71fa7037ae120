"""Gemini's generateContent. It takes each field's name in camel case or in snake case."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from dispatcher.budget.calls import Bound, Receipt
from dispatcher.models.api import AskedCall, Json, Response, part
from dispatcher.models.bounds import bound_of, provider_of
from dispatcher.models.receipts import read_reply
from dispatcher.models.wire import Answer, Counter, an_object, joined, lowered, objects, word


class GeminiWire:
    """A `Wire` for one model, which is named in the path. The backend ends in `/v1beta`."""

    def __init__(self, backend: str, model: str) -> None:
        self._provider, self._model = provider_of(backend), model
        self.path = f"/models/{model}:generateContent"

    def bound(self, body: Json) -> Bound:
        config = an_object(_get(body, "generationConfig"))
        cap, replies = _get(config, "maxOutputTokens"), _get(config, "candidateCount")
        bound = bound_of(body, self._model, self._provider)
        resumed = ("continuationToken",) if _get(body, "continuationToken") else ()
        return replace(
            bound,
            hidden=(*bound.hidden, *resumed),
            output_tokens=cap if type(cap) is int and cap > 0 else None,
            replies=int(replies) if re.fullmatch("[1-9][0-9]{0,8}", str(replies)) else 1,
            message_count=len(objects(body.get("contents"))),
            tool_count=len(list(self.offered(body))),
        )

    def capped(self, body: Json, output_tokens: int) -> Json:
        config = an_object(_get(body, "generationConfig"))
        asked = _get(config, "maxOutputTokens")
        if (cap := lowered(asked or None, output_tokens)) == asked:
            return body
        thinking = an_object(_get(config, "thinkingConfig"))  # It counts toward the cap.
        if type(budget := _get(thinking, "thinkingBudget")) is int and budget >= cap:
            thinking = _with(thinking, "thinkingBudget", cap * 3 // 4)
            config = _with(config, "thinkingConfig", thinking)
        return _with(body, "generationConfig", _with(config, "maxOutputTokens", cap))

    def usage(self, reply: Json | Iterable[Json]) -> Receipt:
        reply = joined(self.stream(), reply)
        blocked = part(reply, "promptFeedback", "blockReason")
        ending = word(part(reply, "candidates", 0, "finishReason") or blocked)
        grounded = any(c.get("groundingMetadata") for c in objects(reply.get("candidates")))
        if ending and not grounded and not any(any(p.values()) for p in _parts(reply)):
            reply = reply | {"candidates": []}  # Its count of no output can be believed.
        receipt, id = read_reply(reply, self._provider), word(reply.get("responseId"))
        return replace(receipt, response_id=id or None, finish_reason=ending or None)

    def refusal(self, message: str) -> Response:
        error = {"code": 400, "status": "FAILED_PRECONDITION", "message": message}
        return Response(400, {"error": error})

    def counter(self, body: Json) -> Counter | None:
        if _get(body, "continuationToken"):
            return None  # The counter would not see the output that this brings back.
        request = {"generateContentRequest": body | {"model": f"models/{self._model}"}}
        return Counter(f"/models/{self._model}:countTokens", request, "totalTokens")

    def stream(self) -> "GeminiStream":
        return GeminiStream()

    def offered(self, body: Json) -> Iterator[str]:
        for tool in objects(body.get("tools")):
            declared = objects(_get(tool, "functionDeclarations"))
            yield from (word(each.get("name")) for each in declared)
            yield from (name for name in tool if not name.startswith("function"))

    def asked(self, reply: Json) -> Iterator[AskedCall]:
        for piece in _parts(reply):
            if call := an_object(piece.get("functionCall")):
                yield AskedCall(word(call.get("id")), word(call.get("name")), call.get("args"), {})

    def answered(self, body: Json) -> Iterator[Answer]:
        # With no ids, only the last turn's results can be told from those of earlier calls.
        for content in objects(body.get("contents"))[-1:]:
            for piece in objects(content.get("parts")):
                if result := an_object(_get(piece, "functionResponse")):
                    failed = bool(part(result, "response", "error"))
                    yield Answer(word(result.get("id")) or None, failed, word(result.get("name")))


class GeminiStream:
    """A `Stream`. Each event has a running count, which is the bill once all candidates end."""

    def __init__(self) -> None:
        self._reply: Json = {}
        self._candidates: dict[str, Json] = {}

    def add(self, event: Json) -> None:
        self._reply |= {name: value for name, value in event.items() if name != "candidates"}
        for given in objects(event.get("candidates")):
            kept = self._candidates.setdefault(str(given.get("index", 0)), {})
            parts = kept.setdefault("content", {"parts": []})["parts"]
            for piece in objects(part(given, "content", "parts")):
                if "functionCall" in piece:
                    parts.append(piece)
                elif any(piece.values()) and not parts:
                    parts.append({"text": "…"})
            kept |= {name: value for name, value in given.items() if name != "content" and value}

    def reply(self) -> Json:
        candidates = list(self._candidates.values())
        ended = candidates and all(each.get("finishReason") for each in candidates)
        if ended or part(self._reply, "promptFeedback", "blockReason"):
            return self._reply | {"candidates": candidates}
        return self._reply | {"candidates": candidates, "usageMetadata": None}


def _parts(reply: Json) -> list[Json]:
    candidates = objects(reply.get("candidates"))
    return [piece for each in candidates for piece in objects(part(each, "content", "parts"))]


def _snake(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower()


def _get(fields: Json, name: str) -> Any:
    return fields.get(name, fields.get(_snake(name)))


def _with(fields: Json, name: str, value: Any) -> Json:
    """Set a field, in each spelling that it has."""
    spellings = [each for each in (name, _snake(name)) if each in fields]
    return fields | dict.fromkeys(spellings or [name], value)
