"""Puts the spans of one trace in a tree, with each thing that happened in it once."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct

from shp_trace.readers.protocol import Place
from shp_trace.readers.traces.facts import AGENT, OTHER
from shp_trace.readers.traces.held import Held
from shp_trace.readers.traces.joining import join_events
from shp_trace.readers.traces.reading import Reading

_MOST_ORPHANS = 1000
_IS_LOGGED, _IS_NODE = attrgetter("reading.logged"), attrgetter("reading.is_node")
_START = attrgetter("span.start_ns", "span.id")


class Node(Struct, eq=False, gc=False):
    """A node knows no parent, so that a tree is freed as soon as it is told."""

    span: Held
    reading: Reading
    place: Place
    children: list["Node"] = []
    above: int = -1
    """Where its parent is in the trace's order."""

    def at(self, time_ns: int) -> Place:
        at = self.place
        return Place(
            at.source_id, at.line, time_ns or None, None, at.line_hash, at.position, at.secrets
        )

    def descendants(self) -> Iterator["Node"]:
        waiting = self.children[::-1]
        while waiting:
            yield (each := waiting.pop())
            waiting += reversed(each.children)


def top_down(nodes: list[Node]) -> list[Node]:
    """Give one node for each span, parents before their children."""
    by_id = {node.span.id: node for node in nodes}
    if len(by_id) < len(nodes):  # Of two copies of a span, the fuller is kept.
        fullest = sorted(nodes, key=lambda n: (not n.reading.has_usage, -n.span.end_ns))
        by_id = {node.span.id: node for node in reversed(fullest)}
    if any(map(_IS_LOGGED, nodes)):
        for event in join_events([node.span for node in by_id.values()]):
            del by_id[event.id]
    in_order = sorted(by_id.values(), key=_START)
    roots: list[Node] = []
    for node in in_order:
        parent = by_id.get(node.span.parent or "")
        (roots if parent is None else parent.children).append(node)
    if len(roots) > 1:
        roots = _adopt_orphans(roots)
    if any(map(_IS_NODE, nodes)):
        _find_graphs(in_order)
    return _walk(roots, in_order)


def _walk(roots: list[Node], in_order: list[Node]) -> list[Node]:
    order: list[Node] = []
    reached: set[Node] = set()
    # What no root reaches is in a cycle of parents, which is cut at its earliest span.
    for root in (*roots, *in_order):
        waiting = [] if root in reached else [root]
        while waiting:
            reached.add(node := waiting.pop())
            if root in node.children:
                node.children.remove(root)
            for child in reversed(node.children):
                child.above = len(order)
                waiting.append(child)
            order.append(node)
        if len(order) == len(in_order):
            break
    return order


def _adopt_orphans(roots: list[Node]) -> list[Node]:
    """Where a span between them is lost, put spans under the one whose usage may repeat theirs."""
    orphans = [root for root in roots if root.span.parent]
    if not 0 < len(orphans) <= _MOST_ORPHANS:
        return roots
    holders = [
        (node, root)
        for root in roots
        for node in (root, *root.descendants())
        if node.reading.role in (AGENT, OTHER) and (node.reading.has_usage or node.reading.stated)
    ]
    holders.sort(key=lambda pair: pair[0].span.end_ns - pair[0].span.start_ns)
    adopted: set[Node] = set()
    for orphan in orphans:
        start, end = orphan.span.start_ns, orphan.span.end_ns
        for holder, root in holders:
            within = holder.span.start_ns < start and 0 < end <= holder.span.end_ns
            # Spans with one lost parent are siblings. An earlier start rules out a cycle.
            if within and root.span.parent != orphan.span.parent and root.span.start_ns < start:
                holder.children.append(orphan)
                adopted.add(orphan)
                break
    return [root for root in roots if root not in adopted]


def _find_graphs(nodes: list[Node]) -> None:
    graphs: defaultdict[str | None, set[str | None]] = defaultdict(set)
    for node in nodes:
        reading = node.reading
        steps = (each.reading for each in node.children if each.reading.is_node)
        if reading.role == OTHER and reading.name and any(s.name != reading.name for s in steps):
            reading.role = AGENT
            graphs[node.span.parent].add(reading.name)
    for node in nodes:
        # OpenLLMetry writes an empty span of an agent beside the one that has its work.
        is_empty = node.reading.role == AGENT and not (node.children or node.reading.has_usage)
        if is_empty and node.reading.name in graphs[node.span.parent]:
            node.reading.role = OTHER
