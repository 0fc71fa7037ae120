"""Logfire, which names a span by the template of its message."""

from shp_trace.readers.traces.facts import (
    AGENT,
    EMBEDDING,
    MODEL,
    TOOL,
    UNCOUNTED,
    WORKFLOW,
    Dialect,
    Facts,
    is_true,
    object_in,
)
from shp_trace.readers.traces.span import Span

_ROLES = {
    "OpenAI Agents trace: ": WORKFLOW,
    "Agent run: ": AGENT,
    "Function: ": TOOL,
    "Responses API": MODEL,
    "Chat completion with ": MODEL,
    "Chat Completion with ": MODEL,
    "Completion with ": MODEL,
    "Message with ": MODEL,
    "Embedding Creation with ": EMBEDDING,
    "Image Generation with ": UNCOUNTED,
    "Speech → Text with ": UNCOUNTED,
}
_BEGINNINGS = tuple(_ROLES)


def _refine(span: Span, facts: Facts) -> None:
    given = span.attributes
    template = str(given["logfire.msg_template"])
    if template.startswith(_BEGINNINGS):
        role = facts.setdefault("role", _ROLES[next(filter(template.startswith, _ROLES))])
        if role in (WORKFLOW, AGENT, TOOL):
            facts["agent"] = facts["tool"] = given.get("name")
            facts["arguments"], facts["result"] = given.get("input"), given.get("output")
    elif template == "Text → Speech":
        facts["role"] = UNCOUNTED
    elif template.startswith("Guardrail ") and is_true(given.get("triggered")):
        facts["stop"] = "guardrail"
    elif given.get("sdk_span_type") == "task":
        stated = object_in(given.get("usage"))
        facts["stated"] = stated.get("input_tokens", 0), stated.get("output_tokens", 0)
    if facts.get("role") in (MODEL, EMBEDDING):
        raw = object_in(given.get("gen_ai.usage.raw")) if "response" not in given else None
        facts["reply"] = (
            {"usage": raw} if raw else given.get("response", given.get("response_data"))
        )
    if "error" in given and span.error is not None:
        span.error = str(object_in(given["error"]).get("message") or span.error)


DIALECT = Dialect(
    # The chat spans of the Claude Agent SDK have partial counts, and its root has the true ones.
    repeats="gen_ai.usage.partial.* gen_ai.usage.raw",
    refine=_refine,
    marks="logfire.msg_template",
)
