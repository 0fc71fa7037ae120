"""Turns a span of either of our mappings back into the records that it was made from."""

import json
from typing import Any

from shp_trace.core import attributes as names
from shp_trace.core.access_fields import access_fields
from shp_trace.core.shellpilot_attributes import WITH_CONTENT
from shp_trace.readers.traces.span import Events, Json
from shp_trace.readers.traces.touched import accesses_in

# A type, its time, its data, and the rest of its envelope.
Recovered = tuple[str, int, Json, Json]

_OPENERS = ("tree.start", "subagent.start", "turn.start", "model.request", "tool.call")
_CONTENT_OF = {
    "subagent.start": ("prompt",),
    "turn.start": ("prompt",),
    "subagent.final": ("content", "message"),
    "final": ("content",),
    "usage": ("message",),
    "tool.call": ("arguments", "commands"),
    "tool.result": ("preview",),
}
# For each of ShellPilot's span names: its types, each with a field that shows it was there.
_SHELLPILOT = {
    "turn": {"turn.start": "promptLength", "final": "iterations"},
    "model.request": {"model.request": "messageCount", "usage": "finishReason"},
    "tool.call": {"tool.call": "policy", "tool.result": "truncated"},
    "policy.decision": {"tool.decision": "phase"},
    "mcp.request": {"mcp.request": "method"},
    "subagent": {"subagent.start": "maxDepth", "subagent.final": "iterations"},
    "event": {},
}
SHELLPILOTS = frozenset(f"shellpilot.{shape}" for shape in _SHELLPILOT)
_FINAL_ONLY = {"costUSD", "iterations", "reason", "promptTokens", "completionTokens"}


def is_ours(name: str, attributes: Json) -> bool:
    return names.RECORD_TYPES in attributes or name in SHELLPILOTS


def recover(name: str, attributes: Json, events: Events, start: int, end: int) -> list[Recovered]:
    if name in SHELLPILOTS:
        return _from_shellpilot(name.removeprefix("shellpilot."), attributes, start, end)
    envelope = {
        field: attributes[key] for field, key in names.ENVELOPE.items() if key in attributes
    }
    records = []
    for type in dict.fromkeys(attributes[names.RECORD_TYPES] or ()):
        data = _data(type, attributes)
        if type in ("usage", "final") and attributes.get(names.COST_BASIS) == "priced":
            data["pricedUSD"] = attributes.get(names.COST_USD)
        records.append((type, start if type in _OPENERS else end, data, envelope))
    for event, time_ns, given in events:
        type = event.removeprefix(names.EVENT_PREFIX)
        if type in names.FIELDS and type in names.EVENT_TYPES:
            records.append((type, time_ns, _data(type, given), envelope))
    return records


def _data(type: str, attributes: Json) -> Json:
    content = _CONTENT_OF.get(type, names.CONTENT_FIELDS if type in names.EVENT_TYPES else ())
    row = names.FIELDS.get(type, {}) | {field: names.CONTENT_FIELDS[field] for field in content}
    data = {field: _plain(key, attributes[key]) for field, key in row.items() if key in attributes}
    if data.get("provider") == names.UNKNOWN_PROVIDER:
        del data["provider"]
    if data.get("outcome") == "unfinished":
        del data["outcome"]
    return data


def _plain(key: str, value: Any) -> Any:
    if key in names.SINGLETONS and isinstance(value, list):
        return value[0] if value else None
    if key in ("gen_ai.input.messages", "gen_ai.output.messages"):
        try:
            return json.loads(value)[0]["parts"][0]["content"]
        except (LookupError, TypeError, ValueError):
            return value
    return value


def _from_shellpilot(shape: str, attributes: Json, start: int, end: int) -> list[Recovered]:
    data = {f: attributes[key] for f, key in WITH_CONTENT.items() if key in attributes}
    envelope = {"runId": attributes.get("shellpilot.run.id")}
    if shape == "subagent" and data.get("reason"):
        data["refused"] = True
    present = {
        "usage": "promptTokens" in data or "usageKnown" in data,
        "subagent.final": "refused" in data,
    }
    records: list[Recovered] = []
    for type, sign in _SHELLPILOT[shape].items():
        if sign in data or present.get(type):
            opens = type in _OPENERS
            own = {
                f: v
                for f, v in data.items()
                if type == "tool.call" or not opens or f not in _FINAL_ONLY
            }
            if type == "tool.call" and (touched := accesses_in(attributes)):
                own |= access_fields(touched, str, include_content=False)
            records.append((type, start if opens else end, own, envelope))
    if "error.type" in attributes:
        error = {"reason": attributes["error.type"], "statusCode": data.get("statusCode")}
        records.append(("error", end, error, envelope))
    return records
