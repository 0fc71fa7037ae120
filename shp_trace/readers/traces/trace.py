"""Tells a Sink of the agents, model calls and tool calls of one whole trace."""

from msgspec import Struct
from msgspec.structs import replace

from shp_trace.core.identity import derived_id
from shp_trace.readers.protocol import Sink, ToolUse
from shp_trace.readers.totals import SOURCE_TOTAL
from shp_trace.readers.traces.agents import Agents
from shp_trace.readers.traces.calls import Calls
from shp_trace.readers.traces.counting import count_calls
from shp_trace.readers.traces.dialects.crewai import NAMELESS
from shp_trace.readers.traces.doubts import doubt
from shp_trace.readers.traces.facts import AGENT, MODEL, OTHER, TOOL
from shp_trace.readers.traces.failures import REASONS
from shp_trace.readers.traces.gaps import has_lost_spans
from shp_trace.readers.traces.span import Json
from shp_trace.readers.traces.tree import Node, top_down


class _Context(Struct, frozen=True, gc=False):
    """What a span inherits from those above it."""

    owner: str | None = None
    owner_is_ours: bool = False
    ledgered: bool = False
    """One of our own spans already states this call."""
    tool: Node | None = None
    """The tool call that it is in, with no agent between."""
    within: str | None = None


_TOP = _Context()


def tell(nodes: list[Node], out: Sink) -> None:
    if all(node.span.own is not None for node in nodes):
        for node in nodes:
            for record in node.span.own or ():
                out.record(node.place, record)
    else:
        _Trace(top_down(nodes), out).tell()


class _Trace:
    def __init__(self, order: list[Node], out: Sink) -> None:
        self._order, self._out = order, out
        self._counted = count_calls(order)
        self._agents, self._calls = Agents(order), Calls()
        self._tools: list[tuple[Node, str]] = []

    def tell(self) -> None:
        contexts: list[_Context] = []
        for index, node in enumerate(self._order):
            contexts.append(
                self._visit(index, node, contexts[node.above] if node.above >= 0 else _TOP)
            )
        for index, is_own in self._counted.sums:
            self._calls.share(self._order[index], contexts[index].owner if is_own else None)
        for index in sorted(self._counted.over):
            self._doubt(self._order[index], contexts[index])
        if has_lost_spans(self._order, self._counted):
            self._agents.doubt_tops(doubt("lost_spans"))
        self._agents.tell(self._out, sees_calls=bool(self._counted.calls))
        self._calls.tell(self._out)
        if self._out.wants("tools"):
            for node, owner in self._tools:
                self._out.tool(node.at(node.span.start_ns), _tool(node, owner))

    def _visit(self, index: int, node: Node, context: _Context) -> _Context:
        """Parents are visited before their children. Give what its children inherit."""
        span, reading = node.span, node.reading
        if span.own is not None:
            return self._ours(node, span.own, context)
        if reading.role == AGENT and not context.owner_is_ours:
            context = self._agent(node, context)
        is_call = index in self._counted.calls and not context.ledgered
        if is_call or reading.role == TOOL or reading.ends_thread:
            owner = context.owner or self._agents.top(node)
            if reading.thread:
                owner = self._agents.thread(node, owner, context.tool)
            book = self._agents.books.get(owner)
            is_loose = bool(book and book.stands_in and not (book.agent.child or book.agent.name))
            if is_call and self._calls.add(node, owner, is_loose) and book:
                book.calls += 1
            if reading.role == TOOL:
                return self._in_tool(node, replace(context, owner=owner))
        if reading.stop or span.failed:
            self._note_failure(node, context)
        return context

    def _ours(self, node: Node, records: list[Json], context: _Context) -> _Context:
        for record in records:
            self._out.record(node.place, record)
        types = {record["type"] for record in records}
        if types & {"subagent.start", "turn.start", "tree.start"}:
            unmetered = any(record["data"].get("metered") is False for record in records)
            context = _Context(node.span.id, "tree.start" not in types, unmetered)
        return replace(context, ledgered=True) if "usage" in types else context

    def _agent(self, node: Node, context: _Context) -> _Context:
        reading = node.reading
        above = self._order[node.above].reading if node.above >= 0 else None
        book = self._agents.books.get(context.owner or "")
        if book and above and above.role == AGENT and above.name == reading.name:
            book.directs &= reading.directs
            book.dialect = book.dialect or reading.dialect
            return replace(context, within=reading.within or context.within)
        # A graph with no name of its own inherits that of the agent that runs it.
        name = reading.within if reading.within not in (None, context.within) else reading.name
        owner = self._agents.open(node.span.id, name, node, context.owner)
        return _Context(owner, False, context.ledgered, None, reading.within or context.within)

    def _in_tool(self, node: Node, context: _Context) -> _Context:
        owner = context.owner or ""
        self._tools.append((node, owner))
        if book := self._agents.books.get(owner):
            book.tools += 1
        name, below = node.reading.delegate, node.children
        ran = name and (below or not (node.span.failed or name == NAMELESS))
        if not ran or context.owner_is_ours or any(each.reading.role == AGENT for each in below):
            return replace(context, tool=node)
        owner = self._agents.open(derived_id(f"{node.span.id}:agent"), name, node, owner)
        self._agents.books[owner].failed = node.span.failed
        return replace(context, owner=owner, tool=None)

    def _note_failure(self, node: Node, context: _Context) -> None:
        """A refusal or a stop may be on a step within the agent or tool call that it ends."""
        reading = node.reading
        if context.tool and reading.role == OTHER:
            if reading.phase or (reading.stop == "guardrail" and node in context.tool.children):
                context.tool.reading.stop = context.tool.reading.stop or reading.stop
                context.tool.span.failed |= node.span.failed
        elif not context.tool and (book := self._agents.books.get(context.owner or "")):
            book.stop = book.stop or reading.stop
            is_its_end = reading.role == AGENT or (reading.stop and reading.role != MODEL)
            book.failed |= node.span.failed and bool(is_its_end)

    def _doubt(self, node: Node, context: _Context) -> None:
        if context.ledgered:
            return
        given = doubt(SOURCE_TOTAL, node.reading.dialect)
        if book := self._agents.books.get(context.owner or ""):
            book.doubt(given)
        elif not self._calls.doubt(node, given) and context.owner is None:
            self._agents.books[self._agents.top(node)].doubt(given)


def _tool(node: Node, owner: str) -> ToolUse:
    span, reading = node.span, node.reading
    use = ToolUse(span.id, owner, reading.name, reading.call_id, failed=span.failed)
    use.accesses = reading.accesses
    if span.end_ns:
        use.end = node.at(span.end_ns)
    if reading.content:
        use.arguments, use.result = reading.content.get("arguments"), reading.content.get("preview")
    # An agent that was stopped within a tool call makes that call fail, and is the refusal itself.
    if reading.stop and not any(each.reading.role in (AGENT, MODEL) for each in node.descendants()):
        use.code, use.failed = reading.stop, False
        denied = f"Claude Code denied the call ({reading.stop.replace('_', '-')})."
        use.reason = REASONS.get(reading.stop, denied)
    if reading.copied:
        use.copy_key, use.secondary = reading.call_id, True
        use.executed = not use.code if span.end_ns else None
    return use
