"""Mapping `0.1`: the names and values of ShellPilot's own converter, without its three bugs.

Here times keep their precision and zone, text that looks like a date stays as it is, and a
list of one attribute is still a list.
"""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from shp_trace.core.shellpilot_attributes import WITH_CONTENT, WITHOUT_CONTENT
from shp_trace.otel.span import CLIENT, INTERNAL, Attributes, Event, Facts, Record, Span

_SPANS = {
    type: (f"shellpilot.{name}", kind)
    for name, kind, types in [
        ("turn", CLIENT, "turn.start final"),
        ("model.request", CLIENT, "model.request usage retry reasoning"),
        ("tool.call", INTERNAL, "tool.call tool.result todo"),
        ("policy.decision", INTERNAL, "tool.decision"),
        ("mcp.request", CLIENT, "mcp.request mcp.response"),
        ("subagent", INTERNAL, "subagent.start subagent.final"),
    ]
    for type in types.split()
}
# The fields that shape a span. Any other is only carried over.
DECIDING = frozenset({"reason", "message", "url"})


def to_span(records: Sequence[Record], facts: Facts, include_content: bool = False) -> Span:
    """Map one span's records, which come in order of time. ShellPilot knows no `facts`."""
    named = (_SPANS[record.type] for record in records if record.type in _SPANS)
    name, kind = next(named, ("shellpilot.event", INTERNAL))
    attributes: Attributes = {}
    events = []
    error = None
    for record in records:
        data = record.data
        _copy_fields(record, attributes, WITH_CONTENT if include_content else WITHOUT_CONTENT)
        if record.type == "retry":
            attributes["shellpilot.retry.count"] = attributes.get("shellpilot.retry.count", 0) + 1
            reason = {"shellpilot.retry.reason": data.get("reason") or ""}
            events.append(Event("shellpilot.retry", record.time_ns, reason))
        elif record.type == "reasoning":
            length = {"shellpilot.reasoning.length": data.get("length") or 0}
            events.append(Event("shellpilot.reasoning", record.time_ns, length))
        elif record.type == "error":
            error = str((include_content and data.get("message")) or data.get("reason") or "Error")
    return Span(name, kind, records[0].time_ns, records[-1].time_ns, attributes, events, error)


def _copy_fields(record: Record, attributes: Attributes, names: dict[str, str]) -> None:
    if record.run_id:
        attributes["shellpilot.run.id"] = record.run_id
    if record.turn_id:
        attributes["shellpilot.turn.id"] = record.turn_id
    for field, value in record.data.items():
        if value is None:
            continue
        if field == "reason" and record.type == "error":
            attributes["error.type"] = value
        elif field in names:
            attributes[names[field]] = value
        elif field == "url":
            with suppress(ValueError):
                if host := urlsplit(str(value)).hostname:
                    attributes["server.address"] = host
