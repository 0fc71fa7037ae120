"""Tells from the parents that a trace names, and does not hold, whether it has lost spans."""

from collections import defaultdict

from shp_trace.readers.traces.counting import Counted
from shp_trace.readers.traces.facts import MODEL, OTHER, TOOL
from shp_trace.readers.traces.tree import Node


def has_lost_spans(order: list[Node], counted: Counted) -> bool:
    """One absent parent above all else may be a caller's, whose own spans go elsewhere."""
    ids = {node.span.id for node in order}
    tops: defaultdict[str | None, list[Node]] = defaultdict(list)
    for node in order:
        # Log events name their spans whether or not those are exported.
        if node.span.parent not in ids and not node.reading.logged:
            tops[node.span.parent].append(node)
    return any(
        len(tops) > 1 or _is_an_agents_work(orphans)
        for parent, orphans in tops.items()
        if parent and not any(_is_explained(each, counted) for each in orphans)
    )


def _is_explained(orphan: Node, counted: Counted) -> bool:
    """Our own records have their own checks, and a sum that agrees vouches for its calls."""
    if orphan.reading.remote or orphan.span.own is not None:
        return True
    is_summed = orphan.above in counted.whole
    return is_summed and any(each.reading.has_usage for each in (orphan, *orphan.descendants()))


def _is_an_agents_work(orphans: list[Node]) -> bool:
    """Model calls and tool calls with no agent above them are left by one that never ended."""
    roles, waiting = set(), orphans.copy()
    while waiting:
        roles.add(role := (node := waiting.pop()).reading.role)
        if role in (OTHER, MODEL):
            waiting += node.children
    return roles >= {MODEL, TOOL}
