"""Finds the agents, model calls and tool calls of one whole trace, and counts each call once."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from shp_trace.core.identity import derived_id
from shp_trace.readers.traces.conventions import AGENT, MODEL, OTHER, TOOL
from shp_trace.readers.traces.documents import Json
from shp_trace.readers.traces.spans import Held, envelope_of

_CACHE = ("cachedTokens", "cacheWriteTokens")
_UNSURE_STATUSES = (502, 504)


@dataclass(eq=False)
class _Node:
    span: Held
    parent: "_Node | None" = None
    children: list["_Node"] = field(default_factory=list)
    usage_below: bool = False
    """Some descendant has usage."""
    repeated_below: bool = False
    """And it has so with no tool or agent between them, so it is the same call."""
    model_below: bool = False
    agent_below: bool = False
    covered: bool = False
    """An ancestor's usage stands for this span's."""
    ledgered: bool = False
    """One of our own spans already states this call."""
    owner: str | None = None
    owner_is_ours: bool = False


def records_of(spans: list[Held]) -> Iterator[tuple[Held, Json]]:
    """Give records of a stream, each with the span that it comes from."""
    if all(span.own is not None for span in spans):
        yield from ((span, record) for span in spans for record in span.own or ())
        return
    nodes = _top_down(spans)
    for node in reversed(nodes):
        _tell_parent(node)
    trace = _Trace(spans)
    for node in nodes:
        yield from ((node.span, record) for record in trace.visit(node))


def _top_down(spans: list[Held]) -> list[_Node]:
    by_id: dict[str, _Node] = {}
    # Of two copies of a span, the fuller is kept.
    for span in sorted(spans, key=lambda s: (not s.reading.has_usage, -s.end_ns, s.id)):
        by_id.setdefault(span.id, _Node(span))
    below = defaultdict(list)
    in_order = sorted(by_id.values(), key=lambda node: (node.span.start_ns, node.span.id))
    for node in in_order:
        below[node.span.parent].append(node)
    order: list[_Node] = []
    reached: set[_Node] = set()
    # What no root reaches is in a cycle of parents, which is cut at its earliest span.
    for root in [*(node for node in in_order if node.span.parent not in by_id), *in_order]:
        waiting = [] if root in reached else [root]
        reached.add(root)
        while waiting:
            order.append(node := waiting.pop())
            node.children = [child for child in below[node.span.id] if child not in reached]
            for child in node.children:
                child.parent = node
            reached.update(node.children)
            waiting += reversed(node.children)
    return order


def _tell_parent(node: _Node) -> None:
    if parent := node.parent:
        reading = node.span.reading
        used = reading.has_usage or any(r["type"] == "usage" for r in node.span.own or ())
        parent.usage_below |= used or node.usage_below
        parent.agent_below |= reading.role == AGENT or node.agent_below
        if reading.role in (MODEL, OTHER):
            parent.repeated_below |= used or node.repeated_below
            parent.model_below |= reading.role == MODEL or node.model_below


class _Trace:
    def __init__(self, spans: list[Held]) -> None:
        self._spans = spans
        self._made: set[str] = set()
        self._threads: dict[str, list[Held]] = defaultdict(list)
        for span in spans:
            if span.reading.thread:
                self._threads[span.reading.thread[0]].append(span)

    def visit(self, node: _Node) -> Iterator[Json]:
        """Parents are visited before their children."""
        span, reading, parent = node.span, node.span.reading, node.parent
        if parent:
            node.owner, node.owner_is_ours = parent.owner, parent.owner_is_ours
            node.covered, node.ledgered = parent.covered, parent.ledgered
        if span.own is not None:
            yield from self._ours(node, span.own)
            return
        if reading.role == AGENT and not node.owner_is_ours and not _wraps_the_same(parent, node):
            yield from self._agent(node)
        if reading.role == TOOL:
            yield from self._owned(node)
            yield from _tool(node)
        # A model span's tools may run agents, whose calls are not that span's call again.
        repeated = node.repeated_below if reading.role == MODEL else node.usage_below
        if reading.has_usage:
            is_call = not repeated
        else:
            is_call = reading.role == MODEL and not (repeated or node.model_below or node.covered)
        if is_call and not node.ledgered:
            yield from self._owned(node)
            yield from _call(node)
        if reading.role in (AGENT, TOOL) and parent and parent.span.reading.role == MODEL:
            node.covered = False
        node.covered |= is_call

    def _ours(self, node: _Node, records: list[Json]) -> Iterator[Json]:
        types = {record["type"] for record in records}
        if types & {"subagent.start", "turn.start", "tree.start"}:
            node.owner, node.owner_is_ours = node.span.id, "tree.start" not in types
            node.ledgered = any(record["data"].get("metered") is False for record in records)
        node.ledgered |= "usage" in types
        yield from records

    def _agent(self, node: _Node) -> Iterator[Json]:
        span = node.span
        data = {"agent": span.reading.name}
        ending: Json = {**data, "outcome": "failed" if span.failed else "completed"}
        ending["content"] = span.reading.content.get("content")
        data["prompt"] = span.reading.content.get("prompt")
        if node.owner is None:
            types, above = ("turn.start", "final"), self._missing_parent(node)
            data["labels"] = _labels(span)
        else:
            types, above = ("subagent.start", "subagent.final"), node.owner
            # With agents under it and no call of its own, it only delegates.
            ending["costUSD"] = 0 if node.agent_below else None
        node.owner = span.id
        yield _record(span, types[0], span.start_ns, above, data)
        if span.end_ns:
            yield _record(span, types[1], span.end_ns, above, ending)

    def _owned(self, node: _Node) -> Iterator[Json]:
        """Give a call an agent: the one that it names, or a nameless one for the whole trace."""
        span = node.span
        if node.owner is None:
            node.owner = derived_id(f"{span.trace}:trace")
            data = {"labels": _labels(span)}
            yield from self._stand_in(node.owner, None, ("turn.start", "final"), self._spans, data)
        if span.reading.thread:
            id, parent_id, name = span.reading.thread
            above = (
                derived_id(f"{span.trace}:{parent_id}")
                if parent_id in self._threads
                else node.owner
            )
            node.owner = derived_id(f"{span.trace}:{id}")
            members = self._threads[id]
            name = name or next(
                filter(None, (m.reading.thread and m.reading.thread[2] for m in members)), None
            )
            types = ("subagent.start", "subagent.final")
            yield from self._stand_in(node.owner, above, types, members, {"agent": name})

    def _stand_in(
        self, id: str, parent: str | None, types: tuple[str, str], members: list[Held], data: Json
    ) -> Iterator[Json]:
        if id not in self._made:
            self._made.add(id)
            times = min(m.start_ns for m in members), max(m.end_ns for m in members)
            for type, time_ns in zip(types, times, strict=True):
                yield _record(members[0], type, time_ns, parent, data) | {"spanId": id}

    def _missing_parent(self, node: _Node) -> str | None:
        while node.parent:
            node = node.parent
        return node.span.parent


def _wraps_the_same(parent: _Node | None, node: _Node) -> bool:
    above = parent.span.reading if parent else None
    return above is not None and above.role == AGENT and above.name == node.span.reading.name


def _tool(node: _Node) -> Iterator[Json]:
    span, content = node.span, node.span.reading.content
    data = {"tool": span.reading.name, "callId": span.reading.call_id}
    asked = {**data, "arguments": content.get("arguments")}
    yield _record(span, "tool.call", span.start_ns, node.owner, asked)
    if span.end_ns:
        result = {**data, "failed": span.failed, "preview": content.get("preview")}
        yield _record(span, "tool.result", span.end_ns, node.owner, result)


def _call(node: _Node) -> Iterator[Json]:
    span = node.span
    data = dict(span.reading.call)
    # Stacked instrumentations each know part of one call.
    above = node.parent
    while above and above.span.own is None and above.span.reading.role != TOOL:
        other = above.span.reading.call
        same = all(other.get(n) == data.get(n) for n in ("promptTokens", "completionTokens"))
        if not (same and above.span.reading.has_usage):
            break
        data = other | data | {n: other[n] for n in _CACHE if other.get(n) and not data.get(n)}
        above = above.parent
    if span.reading.role != MODEL:
        below = (n.span.reading.call for n in _descendants(node) if n.span.reading.role == MODEL)
        models = {(str(c["model"]), c.get("provider")) for c in below if "model" in c}
        if len(models) == 1 and "model" not in data:
            data["model"], data["provider"] = models.pop()
    status = data.get("statusCode")
    refused = isinstance(status, int) and status >= 400 and status not in _UNSURE_STATUSES
    if refused and not span.reading.has_usage:
        data |= {"errorCode": f"http_{status}", "costUSD": 0}
    own_id = span.id if span.reading.role in (MODEL, OTHER) else derived_id(f"{span.id}:usage")
    request = {"model": data.get("model"), "provider": data.get("provider")}
    yield _record(span, "model.request", span.start_ns, node.owner, request) | {"spanId": own_id}
    yield _record(span, "usage", span.end_ns or span.start_ns, node.owner, data) | {
        "spanId": own_id
    }


def _descendants(node: _Node) -> Iterator[_Node]:
    waiting = list(node.children)
    while waiting:
        yield (each := waiting.pop())
        waiting += each.children


def _labels(span: Held) -> str | None:
    return json.dumps({"service.name": span.service}) if span.service else None


def _record(span: Held, type: str, time_ns: int, parent: str | None, data: Json) -> Json:
    given = {name: value for name, value in data.items() if value is not None}
    return {**envelope_of(span, type, time_ns), "parentSpanId": parent, "data": given}
