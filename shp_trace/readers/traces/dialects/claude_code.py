"""Claude Code's spans, and its log events, which have the same attributes."""

import re
from typing import Any

from shp_trace.readers.traces.facts import MODEL, OTHER, TOOL, WORKFLOW, Dialect, Facts, object_in
from shp_trace.readers.traces.span import Json, Span

NAME = "claude-code"
EVENT_PREFIX = "claude_code.event."
"""Begins the name of a span that stands for a log event."""

_CALLS = ("llm_request", "api_request", "api_error")
_COUNTS = {
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_tokens",
    "cache_creation_tokens": "cache_write_tokens",
    "cache_creation_1h_tokens": "cache_write_1h_tokens",
}
_CONTEXT = ("request_id", "cost_usd", "speed", "service_tier")
_HOSTS = {"firstParty": "anthropic", "bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai"}
# By who refused, the codes that a transcript gives.
_DENIALS = {"config": "permission_rule", "hook": "hook"}
_TYPE = re.compile(r"agent[.:](?:builtin[.:])?")
_SPAWNS = ("Agent", "Task")
_ATTEMPT = "gen_ai.request.attempt"


def _refine(span: Span, facts: Facts) -> None:
    given = span.attributes
    facts["logged"] = span.name.startswith(EVENT_PREFIX)
    kind = span.name.removeprefix(EVENT_PREFIX).removeprefix("claude_code.")
    facts["conversation"] = given.get("session.id")
    if given.get("success") in (False, "false") or kind == "api_error":
        facts["failed"] = True
    if given.get("decision", given.get("decision_type")) == "reject":
        source = str(given.get("source", given.get("decision_source")))
        facts["stop"] = _DENIALS.get(source, "user_rejected")
    if kind in _CALLS:
        _call(given, facts)
        _attempts(span, facts)
    elif kind in ("tool", "tool_decision", "tool_result"):
        _tool(span, kind, facts)
    elif kind == "interaction":
        facts |= {"role": WORKFLOW, "agent": NAME, "prompt": None}
    elif kind.startswith("tool."):
        facts |= {"role": OTHER, "phase": True}
    if given.get("agent_id"):
        facts["thread"] = str(given["agent_id"]), _text(given.get("parent_agent_id")), _type(given)
        facts["ends_thread"] = kind == "subagent_completed"


def _call(given: Json, facts: Facts) -> None:
    facts |= {"role": MODEL, "copied": True} | {
        name: given[name] for name in _CONTEXT if name in given
    }
    host = given.get("anthropic.provider")
    facts["provider"] = _HOSTS.get(str(host), host) or facts.get("provider") or "anthropic"
    facts["status_code"] = given.get("status_code")
    if facts.get("response_id") == facts.get("request_id"):
        facts["response_id"] = None
    if "input_tokens" in given:
        # The bare count leaves out the cache, and comes before any `gen_ai.usage`.
        facts |= {"input_tokens": given["input_tokens"], "cache_beside": True}
        facts |= {"cache_read_tokens": 0, "cache_write_tokens": 0}
        facts |= {fact: given[key] for key, fact in _COUNTS.items() if key in given}


def _attempts(span: Span, facts: Facts) -> None:
    """A stream that breaks off is in the span's sums. An attempt that ends in an error is not.

    Only the second kind raises the span's own `attempt`, or makes the events count from 1 again.
    """
    sent = [str(each.get("attempt")) for name, _, each in span.events() if name == _ATTEMPT]
    if len(sent) > 1:
        last = str(span.attributes.get("attempt"))
        retries = int(last) - 1 if last.isdecimal() else 0
        facts["attempts"] = len(sent), min(len(sent) - 1, max(0, retries) + sent[1:].count("1"))


def _tool(span: Span, kind: str, facts: Facts) -> None:
    given = span.attributes
    use = _text(given.get("tool_use_id"))
    facts |= {"role": TOOL, "call_id": use, "copied": True, "program": NAME}
    # With no id to pair a call's two events, a refusal's first stands for it, and another's last.
    if kind != "tool" and not use and (kind == "tool_decision") != ("stop" in facts):
        facts["role"] = OTHER
    if kind == "tool_decision" and "stop" not in facts:
        span.end_ns = 0
    said = given | object_in(given.get("tool_parameters"))
    asked = object_in(given.get("tool_input"))
    brief = {"command": said.get("full_command"), "file_path": said.get("file_path")}
    facts["arguments"] = asked or {key: value for key, value in brief.items() if value} or None
    if facts.get("tool") in _SPAWNS:
        facts["spawns"] = said.get("subagent_type") or asked.get("subagent_type")
        facts["title"] = asked.get("description")
    elif said.get("mcp_server_name") and said.get("mcp_tool_name"):
        facts["tool"] = f"mcp__{said['mcp_server_name']}__{said['mcp_tool_name']}"


def _type(given: Json) -> str | None:
    source = _text(given.get("query_source_safe") or given.get("query_source"))
    return _text(given.get("agent_type")) or (source and _TYPE.sub("", source, count=1))


def _text(value: Any) -> str | None:
    return str(value) if value else None


DIALECT = Dialect(
    names={"model": "model", "tool": "tool_name", "status_code": "status_code"},
    refine=_refine,
    prefixes=("claude_code.",),
    advice={"no_usage": "Claude Code logged a request with no token counts. Read its transcripts."},
)
