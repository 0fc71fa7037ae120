"""Reads what a reply or a failure says of its bill, in any of the providers' formats."""

import json
import math
import re
import socket
from dataclasses import replace
from decimal import Decimal
from typing import Any

from dispatcher.budget.calls import Receipt
from dispatcher.models.api import Json, part, plain
from shp_trace.core.money import NANO_PER_USD
from shp_trace.core.usage import (
    TURNED_AWAY,
    BadUsage,
    Reading,
    anthropic_usage,
    gemini_usage,
    openai_usage,
)

_BUSY = re.compile("overloaded|loading model", re.IGNORECASE)
_NEVER_SENT = {"ConnectError", "ConnectTimeout", "PoolTimeout", "UnsupportedProtocol"}
_CONTEXT = {
    "service_tier": ("service_tier", "serviceTier", "trafficType"),
    "speed": ("speed",),
    "region": ("inference_geo",),
}
_OUTPUTS = ("choices", "content", "output", "candidates", "parts")


def read_reply(reply: Any, provider: str | None) -> Receipt:
    """Read a reply or just its usage, as JSON or as an SDK's object."""
    status = status_in(reply)
    receipt = read_status(status, json.dumps(reply, default=str)) if status else Receipt()
    finish = part(reply, "choices", 0, "finish_reason") or part(reply, "stop_reason")
    response_id = part(reply, "id") or part(reply, "provider_response_id")
    receipt = replace(receipt, response_id=_text(response_id), finish_reason=_text(finish))
    try:
        reading = _reading(reply, provider)
    except BadUsage:
        return replace(receipt, free=False)
    usage, usd = reading.usage, reading.cost_usd
    # No request is empty, and no answer is free: zeros are a server's way of not counting.
    if not usage.output_tokens and not _is_empty(reply):
        usage.output_tokens = None
    return replace(
        receipt,
        usage=usage if usage.input_tokens else None,
        reasoning_ids=_reasoning_ids(part(reply, "output")),
        steps=reading.steps,
        model=reading.model,
        told=tuple(name for name, fields in _CONTEXT.items() if _gives(reply, fields)),
        stated_nano=math.ceil(Decimal(str(usd)) * NANO_PER_USD) if usd else None,
        free=receipt.free and not (usage.input_tokens or usage.output_tokens or usd),
    )


def status_in(reply: Any) -> int | None:
    """Give the status of an error that came as the body of a 200, with no answer beside it."""
    body = part(reply, 0) or reply
    code = str(part(body, "error", "code"))
    answered = any(part(body, name) for name in _OUTPUTS)
    return int(code) if re.fullmatch("[45][0-9][0-9]", code) and not answered else None


def read_status(status: int, text: str) -> Receipt:
    """Read an HTTP error. It is free only if it proves that no model worked."""
    free = status in TURNED_AWAY or (status == 503 and bool(_BUSY.search(text)))
    free = free and "content_filter" not in text  # Azure bills a prompt that it has filtered.
    return Receipt(free=free, status=status, error_code=f"http_{status}", message=text)


def read_failure(error: BaseException) -> Receipt:
    """Read the exception of any HTTP client or SDK."""
    status = part(error, "status_code") or part(error, "response", "status_code")
    status = status or part(error, "status")
    if type(status) is int and status >= 300:
        return read_status(status, str(error))
    cause: Any = error
    for _ in range(10):
        refused = isinstance(cause, ConnectionRefusedError | socket.gaierror)
        if refused or type(cause).__name__ in _NEVER_SENT:
            return Receipt(free=True, error_code="connect", message=str(error))
        cause = part(cause, "__cause__") or part(cause, "reason")
    code = "timeout" if "Timeout" in type(error).__name__ else type(error).__name__
    return Receipt(error_code=code, message=str(error))


def _reading(reply: Any, provider: str | None) -> Reading:
    raw = _json(part(reply, "usage") or part(reply, "usageMetadata") or reply)
    around = ("service_tier", "stop_reason", "output", "candidates", "modelVersion")
    rest = _json({name: part(reply, name) for name in around})
    if "promptTokenCount" in raw:
        return gemini_usage(raw, provider, rest)
    if "prompt_tokens" not in raw and (
        part(reply, "type") == "message"
        or any(re.match("cache_(creation|read_in)", k) for k in raw)
    ):
        return anthropic_usage(raw, provider, rest)
    if "input_tokens" in raw and not {"prompt_tokens", "input_tokens_details"} & raw.keys():
        # pydantic-ai's names. Its `cost` is its own estimate, and not the provider's word.
        reads, writes = raw.get("cache_read_tokens"), raw.get("cache_write_tokens")
        cache = {"cached_tokens": reads, "cache_write_tokens": writes}
        raw |= {"cost": None, "input_tokens_details": cache}
    return openai_usage(raw, provider, rest)


def _reasoning_ids(output: Any) -> tuple[str, ...]:
    items = output if isinstance(output, list) else ()
    ids = (_text(part(item, "id")) for item in items if part(item, "type") == "reasoning")
    return tuple(filter(None, ids))


def _gives(reply: Any, fields: tuple[str, ...]) -> bool:
    places = (reply, part(reply, "usage"), part(reply, "usageMetadata"))
    return any(part(place, field) for place in places for field in fields)


def _json(value: Any) -> Json:
    found = json.loads(json.dumps(value, default=_plain, skipkeys=True))
    return {k: v for k, v in found.items() if v is not None} if isinstance(found, dict) else {}


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else plain(value)


def _is_empty(reply: Any) -> bool:
    """Say whether a reply shows that it holds no output. Usage alone shows nothing."""
    if message := part(reply, "choices", 0, "message"):
        said = (value for name, value in _json(message).items() if name != "role")
        return len(part(reply, "choices")) == 1 and not any(said)
    return any(part(reply, name) == [] for name in _OUTPUTS[1:])


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
