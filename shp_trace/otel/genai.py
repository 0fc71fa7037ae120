"""The `genai` mapping: the records of one span in, that span out.

Live spans and converted spans both come from here, which is why they agree.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from shp_trace.core import attributes as names
from shp_trace.otel.span import CLIENT, INTERNAL, Attributes, Blank, Event, Facts, Record, Span

# With the other attributes of a tree, this stays under the 128 that an SDK keeps by default.
MAX_LABEL_ATTRIBUTES = 64


class Shape(NamedTuple):
    """A sort of span: its name is `verb`, then the value of the attribute `subject`."""

    verb: str
    subject: str
    kind: int
    operation: str | None
    closed_by: str


_TREE = Shape("invoke_workflow", "gen_ai.workflow.name", INTERNAL, "invoke_workflow", "tree.final")
_CHILD = Shape("invoke_agent", "gen_ai.agent.name", INTERNAL, "invoke_agent", "subagent.final")
_TURN = _CHILD._replace(closed_by="final")
_CHAT = Shape("chat", "gen_ai.request.model", CLIENT, "chat", "usage")
_TOOL = Shape("execute_tool", "gen_ai.tool.name", INTERNAL, "execute_tool", "tool.result")
_DECISION = Shape("tool_decision", "shp.decision.tool", INTERNAL, None, "tool.decision")
_MCP = Shape("tools/call", "gen_ai.tool.name", CLIENT, None, "mcp.request")
_OTHER = Shape("event", "", INTERNAL, None, "")

# A record of any other type becomes a span event.
SHAPES = {
    "tree.start": _TREE,
    "tree.final": _TREE,
    "subagent.start": _CHILD,
    "subagent.final": _CHILD,
    "turn.start": _TURN,
    "final": _TURN,
    "model.request": _CHAT,
    "usage": _CHAT,
    "tool.call": _TOOL,
    "tool.result": _TOOL,
    "tool.decision": _DECISION,
    "mcp.request": _MCP,
    "mcp.response": _MCP,
}

_ERROR_OUTCOMES = ("refused", "failed", "exhausted", "cancelled")
_WITH_CONTENT = {type: row | names.CONTENT_FIELDS for type, row in names.FIELDS.items()}
_EXAMINED = {
    *(shape.subject for shape in SHAPES.values()),
    *"shp.outcome shp.code shp.reason shp.error.code shp.labels shp.endpoint".split(),
    *"shp.tool.policy shp.tool.result.code shp.tool.result.reason".split(),
}
# The fields that shape a span. Any other is only carried over.
DECIDING = frozenset(
    field for row in names.FIELDS.values() for field, name in row.items() if name in _EXAMINED
)
_RUN_ID, _TURN_ID, _TREE_ID, _PARENT_RUN_ID = names.ENVELOPE.values()


def to_span(records: Sequence[Record], facts: Facts, include_content: bool = False) -> Span:
    """Map one span's records, which come in order of time."""
    attributes: Attributes = {}
    types: list[str] = []
    events = []
    for record in records:
        if record.type in SHAPES:
            types.append(record.type)
            _copy_fields(record, attributes, include_content)
        else:
            event = Event(names.EVENT_PREFIX + record.type, record.time_ns, {})
            _copy_fields(record, event.attributes, include_content)
            events.append(event)
    shape = SHAPES[types[0]] if types else _OTHER
    attributes[names.RECORD_TYPES] = tuple(types)
    if shape.operation:
        attributes["gen_ai.operation.name"] = shape.operation
    _copy_envelope(records[0], attributes)
    _copy_facts(facts, attributes)
    _finish(attributes)
    if shape is _CHAT:
        attributes.setdefault("gen_ai.provider.name", names.UNKNOWN_PROVIDER)
    error = None
    if failure := _failure(attributes, events):
        attributes["error.type"] = str(failure)
        error = str(
            attributes.get("shp.reason") or attributes.get("shp.tool.result.reason") or failure
        )
    subject = attributes.get(shape.subject)
    name = f"{shape.verb} {subject}" if subject else shape.verb
    return Span(
        name, shape.kind, records[0].time_ns, records[-1].time_ns, attributes, events, error
    )


def _copy_fields(record: Record, attributes: Attributes, include_content: bool) -> None:
    row = (_WITH_CONTENT if include_content else names.FIELDS).get(record.type, {})
    for field, value in record.data.items():
        if field in row and value is not None:
            attributes[row[field]] = value


def _copy_envelope(record: Record, attributes: Attributes) -> None:
    if record.run_id:
        attributes[_RUN_ID] = record.run_id
    if record.turn_id:
        attributes[_TURN_ID] = record.turn_id
    if record.tree_id:
        attributes[_TREE_ID] = record.tree_id
    if record.parent_run_id:
        attributes[_PARENT_RUN_ID] = record.parent_run_id
    if record.recorded_span_id:
        attributes[names.RECORDED_SPAN_ID] = record.recorded_span_id
    if record.recorded_parent_id:
        attributes[names.RECORDED_PARENT_ID] = record.recorded_parent_id


def _copy_facts(facts: Facts, attributes: Attributes) -> None:
    if facts.agent:
        attributes.setdefault("gen_ai.agent.name", facts.agent)
    if facts.outcome:
        attributes["shp.outcome"] = facts.outcome
    if facts.code:
        attributes["shp.code"] = facts.code
    if facts.basis:
        attributes[names.COST_BASIS] = facts.basis
    if facts.usd is not None:
        attributes[names.COST_USD] = facts.usd
    if facts.unknown_max_usd is not None:
        attributes[names.COST_UNKNOWN_MAX_USD] = facts.unknown_max_usd
    if facts.unfinished:
        attributes[names.UNFINISHED] = True
    if not facts.counts_tokens:
        for name in names.TOKENS.values():
            attributes.pop(name, None)


def _failure(attributes: Attributes, events: Sequence[Event]) -> Any:
    """Give the span's `error.type`, or None if nothing went wrong."""
    get = attributes.get
    if outcome := get("shp.outcome"):
        return (get("shp.code") or outcome) if outcome in _ERROR_OUTCOMES else None
    for event in events:
        if event.name == "shp.error":
            return event.attributes.get("shp.reason") or "_OTHER"
    if code := get("shp.error.code") or get("shp.code") or get("shp.tool.result.code"):
        return code
    if get("shp.tool.policy") == "denied":
        return "denied"
    if get("shp.tool.policy") == "error":
        return "invalid_arguments"
    return "_OTHER" if get("shp.tool.failed") or get("shp.decision.failed") else None


def _finish(attributes: Attributes) -> None:
    """Give values the forms that the conventions ask for, and add what follows from them."""
    stopped = attributes.get("shp.outcome", "completed") != "completed"
    converters = _CONVERTERS_IF_STOPPED if stopped else _CONVERTERS
    for name in attributes.keys() & converters.keys():
        value, convert = attributes[name], converters[name]
        attributes[name] = Blank(value.number, convert) if type(value) is Blank else convert(value)
    if "shp.endpoint" in attributes:
        attributes.update(_server(str(attributes["shp.endpoint"])))
    if "shp.labels" in attributes:
        attributes.update(_labels(str(attributes["shp.labels"])))


def _to_double(value: Any) -> Any:
    """Here and below, a value of the wrong type stays as it was recorded."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return value


def _to_singleton(value: Any) -> tuple[str]:
    return (str(value),)


def _to_list(value: Any) -> Any:
    try:
        return msgspec.json.decode(value, type=tuple[str, ...])
    except (TypeError, ValueError):
        return value


def _to_messages(value: Any, role: str, **more: str) -> Any:
    message = {"role": role, "parts": [{"type": "text", "content": value}], **more}
    try:
        return msgspec.json.encode([message]).decode()
    except (TypeError, ValueError):
        return value


def _labels(text: str) -> Attributes:
    with suppress(ValueError):
        labels = msgspec.json.decode(text, type=dict[str, str])
        return {names.LABEL_PREFIX + k: labels[k] for k in sorted(labels)[:MAX_LABEL_ATTRIBUTES]}
    return {}


@lru_cache(maxsize=256)
def _server(endpoint: str) -> Attributes:
    with suppress(ValueError):
        url = urlsplit(endpoint)
        port = url.port or (443 if url.scheme == "https" else 80)
        if url.hostname:
            return {"server.address": url.hostname, "server.port": port}
    return {}


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(names.AMOUNTS, _to_double),
    **dict.fromkeys(names.SINGLETONS, _to_singleton),
    **dict.fromkeys(names.LISTS, _to_list),
    "gen_ai.input.messages": partial(_to_messages, role="user"),
    "gen_ai.output.messages": partial(_to_messages, role="assistant", finish_reason="stop"),
}
_CONVERTERS_IF_STOPPED = _CONVERTERS | {
    "gen_ai.output.messages": partial(_to_messages, role="assistant", finish_reason="error")
}
