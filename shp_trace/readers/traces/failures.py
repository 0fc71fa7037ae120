"""Tells from a span's error whether a guardrail or a limit stopped it, or a provider refused it."""

import re

from shp_trace.readers.traces.span import Span

_STOPS = {
    "guardrail": r"Guardrail tripwire triggered|\w*GuardrailTripwireTriggered|GuardrailFailed\w*",
    "usage_limit": r"UsageLimitExceeded|Max turns exceeded|MaxTurnsExceeded|GraphRecursionError"
    r"|(?:Model|Tool)CallLimitExceededError|LlmCallsLimitExceededError|AgentMaxStepsError"
    r"|BudgetExceededError",
}
# The errors of OpenAI's and Anthropic's SDKs, which LiteLLM has too.
_STATUSES = {
    "BadRequestError": 400,
    "AuthenticationError": 401,
    "PermissionDeniedError": 403,
    "NotFoundError": 404,
    "UnprocessableEntityError": 422,
    "RateLimitError": 429,
    "OverloadedError": 529,
}
_STOP = re.compile(
    r"(?:\w{1,40}\.){0,8}(?:" + "|".join(f"(?P<{c}>{p})" for c, p in _STOPS.items()) + r")\b"
)
_STATUS = re.compile(rf"(?:\w{{1,40}}\.){{0,8}}({'|'.join(_STATUSES)})\b|([45]\d\d)$")

REASONS = {
    "guardrail": "A guardrail stopped it.",
    "usage_limit": "A usage limit of its framework stopped it.",
}


def causes_of(span: Span) -> list[str]:
    thrown = (given for name, _, given in span.events() if name == "exception")
    named = [span.attributes.get("error.type"), *(each.get("exception.type") for each in thrown)]
    return [str(cause) for cause in (*named, span.error) if cause]


def stop_in(causes: list[str]) -> str | None:
    return next((found.lastgroup for found in map(_STOP.match, causes) if found), None)


def status_in(causes: list[str]) -> int | None:
    found = next(filter(None, map(_STATUS.match, causes)), None)
    return None if found is None else _STATUSES.get(found[1]) or int(found[2])
