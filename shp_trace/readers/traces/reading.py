"""Reads one span of anyone's trace: what it is, and what it says was used."""

from typing import Any

from msgspec import Struct

from shp_trace.core.resources import Access
from shp_trace.core.usage import Step, Usage
from shp_trace.readers.decoding import encode
from shp_trace.readers.totals import SOURCE_TOTAL
from shp_trace.readers.traces import failures, replies
from shp_trace.readers.traces.conventions import Plan, facts_of
from shp_trace.readers.traces.facts import (
    AGENT,
    EMBEDDING,
    MODEL,
    OTHER,
    TOOL,
    UNCOUNTED,
    WORKFLOW,
    Facts,
)
from shp_trace.readers.traces.span import Json, Span
from shp_trace.readers.traces.touched import arguments_of, tool_name, touched_by
from shp_trace.readers.traces.usage import BadNumber, add_context, amount, count, merged, usage_in

Problems = list[tuple[str, str]]
"""Each is a code and a cause."""

_ROLES = {WORKFLOW: AGENT, EMBEDDING: MODEL, UNCOUNTED: MODEL}
_CONTENT = {
    AGENT: {"prompt": "prompt", "content": "answer"},
    TOOL: {"arguments": "arguments", "preview": "result"},
}
_TEXTS = frozenset({"stop", "within", "delegate", "spawns"})
_TIES = _TEXTS | {"thread", "is_node", "phase", "logged", "copied", "ends_thread", "remote"}
_MEASURED = frozenset({"input_tokens", "output_tokens", "cost_usd", "reply"})
_SUSPECT = frozenset({"suspect", "total_tokens"})
_UNKNOWN = "the usage attribute {} is not one that we know, so it is not counted"
_MOST_TITLE = 1000


class Reading(Struct, omit_defaults=True, gc=False):
    """A span's meaning, with no content unless that was asked for. Stores hold these as JSON."""

    role: str
    name: str | None = None
    """Of an agent or a tool, or of a graph that may prove to be an agent."""
    title: str | None = None
    conversation: str | None = None
    call_id: str | None = None
    content: dict[str, str | None] | None = None
    accesses: tuple[Access, ...] | None = None
    directs: bool = False
    """It is a workflow, which needs no model call of its own."""
    stop: str | None = None
    """The code of what refused or stopped it."""
    dialect: str | None = None

    usage: Usage | None = None
    model: str | None = None
    response_id: str | None = None
    request_id: str | None = None
    cost_usd: float | None = None
    status_code: int | None = None
    steps: tuple[Step, ...] = ()
    doubts: tuple[str, ...] = ()
    instrumentation: str | None = None
    suspect: bool = False
    """No convention says what it is. With no usage above or below it, it is taken for a call."""
    stated: tuple[int, int] | None = None
    """Its sum of the input and the output below it, which is only ever a check."""
    attempts: int = 0
    """How often the request was sent, if more than once."""
    untold: int = 0
    """How many of those have neither tokens nor a status on record."""
    call: Json | None = None
    """What version 1 held in place of the fields from `usage` on."""

    thread: tuple[str, str | None, str | None] | None = None
    """Claude Code's spans name their agent: its id, its parent's id, and its type."""
    ends_thread: bool = False
    spawns: str | None = None
    """The type of the agent that this tool call starts."""
    delegate: str | None = None
    """The name of an agent that ran within this tool call, and may have no span."""
    is_node: bool = False
    """The span above is a graph."""
    within: str | None = None
    """The agent that a LangChain span says it is, or is in."""
    phase: bool = False
    """Its refusal or failure is that of the tool call above."""
    logged: bool = False
    """It stands for a log event, which a span may repeat."""
    copied: bool = False
    """A transcript may hold this call too, under the same id."""
    remote: bool = False
    """Its parent need not be on record."""

    @property
    def has_usage(self) -> bool:
        usage = self.usage
        counted = usage and (usage.input_tokens is not None or usage.output_tokens is not None)
        return bool(counted) or self.cost_usd is not None


def read_span(span: Span, with_content: bool, with_accesses: bool, problems: Problems) -> Reading:
    """A span that has failed by any account has its `error` set on return."""
    facts, plan = facts_of(span)
    kind: str = facts.get("role", OTHER)
    reading = Reading(_ROLES.get(kind, kind))
    if reading.role == MODEL or not _MEASURED.isdisjoint(facts):
        read_call(reading, facts, problems)
        reading.instrumentation = span.scope or span.name.partition(" ")[0] or None
    elif reading.role == OTHER and (plan.foreign or not _SUSPECT.isdisjoint(facts)):
        _read_suspect(span, plan, facts, reading)
    if span.error is not None or facts.get("failed"):
        _read_failure(span, reading)
    if plan.unknown or "unknown" in facts:
        _report_unknown(span, plan, facts, reading, problems)
    if "stated" in facts:
        reading.stated = _stated(facts["stated"])
    _read_names(span, facts, reading)
    if reading.role != OTHER or reading.usage:
        reading.dialect = plan.dialect
    if with_accesses and reading.role == TOOL:
        reading.accesses = touched_by(span, facts, with_content)
    if with_content and (reading.name or reading.role == AGENT):
        facts["arguments"] = arguments_of(span, facts)
        wanted = _CONTENT.get(reading.role, _CONTENT[AGENT])
        reading.content = {field: _text(facts.get(fact)) for field, fact in wanted.items()}
    return reading


def _read_suspect(span: Span, plan: Plan, facts: Facts, reading: Reading) -> None:
    has_counts = facts.get("total_tokens") or any(map(span.attributes.get, plan.foreign))
    if code := "foreign_usage" if has_counts else facts.get("suspect"):
        reading.suspect, reading.doubts = True, (code,)
        reading.model = _text(facts.get("model"))


def _read_names(span: Span, facts: Facts, reading: Reading) -> None:
    if reading.role == TOOL:
        reading.name = tool_name(span, facts)
        reading.call_id = _text(facts.get("call_id"))
    elif reading.role == AGENT:
        reading.name = _text(facts.get("agent")) or span.name.removeprefix("invoke_agent ")
        reading.directs = facts["role"] == WORKFLOW
    elif "graph" in facts:
        reading.name = _text(facts["graph"])
    if "title" in facts and reading.role != MODEL:
        reading.title = (_text(facts["title"]) or "")[:_MOST_TITLE] or None
    if "conversation" in facts and (reading.name or facts.get("logged")):
        reading.conversation = _text(facts["conversation"])
    for name in _TIES.intersection(facts):
        setattr(reading, name, _text(facts[name]) if name in _TEXTS else facts[name])


def read_call(reading: Reading, facts: Facts, problems: Problems) -> None:
    reading.model, reading.response_id = _text(facts.get("model")), _text(facts.get("response_id"))
    reading.request_id, reading.steps = _text(facts.get("request_id")), facts.get("steps", ())
    if status := facts.get("status_code"):
        reading.status_code = int(status) if str(status).isdecimal() else None
    if "attempts" in facts:
        reading.attempts, reading.untold = facts["attempts"]
    doubts = list(facts.get("doubts", ()))
    try:
        reading.cost_usd = amount(facts.get("cost_usd"))
    except BadNumber as fault:
        problems.append(fault.args)
    try:
        usage = usage_in(facts)
    except BadNumber as fault:
        problems.append(fault.args)
        usage, facts["reply"] = Usage(), None
    if not (usage.input_tokens or usage.output_tokens):
        usage = Usage()  # Zeros are what many write for counts that they did not get.
        reading.cost_usd = None if reading.cost_usd == 0 and "model" in facts else reading.cost_usd
    add_context(usage, facts)
    if facts.get("reply"):
        usage = _with_reply(reading, usage, facts, doubts)
    if facts.get("role") in (EMBEDDING, UNCOUNTED) and usage.input_tokens is not None:
        usage.output_tokens = usage.output_tokens or 0
    reading.usage = usage
    if doubts or reading.cost_usd == 0 or facts.get("role") == UNCOUNTED:
        reading.doubts = _doubts(reading, usage, facts, doubts)


def _doubts(reading: Reading, usage: Usage, facts: Facts, doubts: list[str]) -> tuple[str, ...]:
    if reading.cost_usd == 0 and usage.input_tokens:
        doubts.append("zero_cost")
    if facts.get("role") == UNCOUNTED and not reading.has_usage:
        doubts.append("uncounted_call")
    knows_cache = usage.cache_read_tokens is not None or not usage.input_tokens
    return tuple(code for code in doubts if code != "no_cache" or not knows_cache)


def _with_reply(reading: Reading, usage: Usage, facts: Facts, doubts: list[str]) -> Usage:
    if not (reply := replies.reply_in(facts["reply"])):
        return usage
    reading.response_id = reading.response_id or reply.id or reply.responseId
    reading.model = reading.model or reply.model
    said = replies.usage_of(reply)
    if not (said and (said.usage.input_tokens or said.usage.output_tokens)):
        return usage
    if (whole := merged(usage, said.usage)) is None:
        if _tokens(said.usage) > _tokens(usage):
            doubts.append(SOURCE_TOTAL)
        return usage
    if reply.service_tier:
        whole.service_tier = said.usage.service_tier
    reading.steps = reading.steps or said.steps
    reading.cost_usd = said.cost_usd if reading.cost_usd is None else reading.cost_usd
    if said.unknown:
        facts["unknown"] = [*facts.get("unknown", ()), *(f"usage.{key}" for key in said.unknown)]
    return whole


def _read_failure(span: Span, reading: Reading) -> None:
    span.error = span.error or ""
    causes = failures.causes_of(span)
    reading.stop = failures.stop_in(causes)
    if (reading.role == MODEL or reading.suspect) and reading.status_code is None:
        reading.status_code = failures.status_in(causes)


def _report_unknown(
    span: Span, plan: Plan, facts: Facts, reading: Reading, problems: Problems
) -> None:
    keys = [key for key in plan.unknown if span.attributes[key] not in (0, "0", "", None)]
    keys += facts.get("unknown", ())
    problems += [("unknown_usage", _UNKNOWN.format(key[:200])) for key in keys]
    # A total that agrees shows that any other count of tokens is a part of those that we have.
    agrees = reading.usage and facts.get("total_tokens") == _tokens(reading.usage)
    if reading.usage and reading.cost_usd is None and any("cache" in key.lower() for key in keys):
        reading.doubts += ("unknown_cache",)
    billable = (key for key in keys if not ("currency" in key or (agrees and "oken" in key)))
    if reading.cost_usd is None and any(billable):
        reading.doubts += ("unknown_usage",)


def _stated(counts: tuple[Any, Any]) -> tuple[int, int] | None:
    try:
        return count(counts[0], ""), count(counts[1], "")
    except BadNumber:
        return None


def _tokens(usage: Usage) -> int:
    return (usage.input_tokens or 0) + (usage.output_tokens or 0)


def _text(value: Any) -> str | None:
    if type(value) is str or value is None:
        return value or None
    return encode(value).decode() if isinstance(value, dict | list) else str(value)
