"""The agents of one trace: those with a span, and those that only other spans show."""

from msgspec import Struct

from shp_trace.core.identity import derived_id
from shp_trace.readers.protocol import Agent, Doubt, Sink
from shp_trace.readers.traces.dialects import claude_code
from shp_trace.readers.traces.doubts import doubt
from shp_trace.readers.traces.facts import TOOL
from shp_trace.readers.traces.failures import REASONS
from shp_trace.readers.traces.tree import Node


class Book(Struct, eq=False, gc=False):
    """An agent, with what has been found of its work so far."""

    agent: Agent
    node: Node
    start_ns: int
    end_ns: int
    dialect: str | None = None
    directs: bool = False
    calls: int = 0
    tools: int = 0
    children: int = 0
    failed: bool = False
    stop: str | None = None
    stands_in: bool = False
    """It has no span, so nothing is known of how it ended unless `agent` says."""

    def doubt(self, given: Doubt) -> None:
        self.agent.doubt = self.agent.doubt or given


class Agents:
    def __init__(self, order: list[Node]) -> None:
        self.books: dict[str, Book] = {}
        self._order, self._trace = order, order[0].span.trace
        self._is_logged = all(node.reading.logged for node in order)

    def open(self, key: str, name: str | None, node: Node, owner: str | None) -> str:
        span, reading = node.span, node.reading
        agent = Agent(key, owner, name, child=owner is not None, title=reading.title)
        if owner is None:
            agent.parent, agent.conversation = self._lost_parent(node), reading.conversation
            agent.labels = _labels(node)
        elif above := self.books.get(owner):
            above.children += 1
        if reading.content and reading.role != TOOL:
            agent.prompt, agent.answer = (
                reading.content.get("prompt"),
                reading.content.get("content"),
            )
        self.books[key] = Book(
            agent, node, span.start_ns, span.end_ns, reading.dialect, reading.directs
        )
        return key

    def top(self, node: Node) -> str:
        """Give the agent of the spans that are under none."""
        key = self._key("") if self._is_logged else derived_id(f"{self._trace}:trace")
        if key not in self.books:
            agent = Agent(key, labels=_labels(node), conversation=node.reading.conversation)
            agent.name = claude_code.NAME if node.reading.dialect == "claude_code" else None
            start = min(each.span.start_ns for each in self._order)
            end = max(each.span.end_ns for each in self._order)
            self.books[key] = Book(agent, node, start, end, directs=True, stands_in=True)
        return key

    def thread(self, node: Node, owner: str, spawn: Node | None) -> str:
        """Give the agent that one of Claude Code's spans names. `spawn` is the tool call above."""
        span, reading = node.span, node.reading
        id, parent, name = reading.thread or ("", None, None)
        book = self._thread(id, node, owner)
        agent = book.agent
        book.start_ns, book.end_ns = (
            min(book.start_ns, span.start_ns),
            max(book.end_ns, span.end_ns),
        )
        if parent and parent != id:
            agent.parent = self._thread(parent, node, owner).agent.key
        # Its calls may name its type only as "custom".
        agent.name = name if name and reading.ends_thread else agent.name or name
        if reading.ends_thread:
            agent.outcome = "completed"
        spawner = spawn and spawn.reading.thread and spawn.reading.thread[0]
        if spawn and spawner == parent and not agent.copy_key:
            agent.name, agent.title = spawn.reading.spawns or agent.name, spawn.reading.title
            agent.copy_key, agent.secondary = spawn.reading.call_id, True
        return agent.key

    def _thread(self, id: str, node: Node, owner: str) -> Book:
        key = self._key(id)
        if key not in self.books:
            times = node.span.start_ns, node.span.end_ns
            agent = Agent(key, owner, child=True)
            self.books[key] = Book(agent, node, *times, "claude_code", True, stands_in=True)
        return self.books[key]

    def _key(self, thread: str) -> str:
        """Log events alone have the ids of their transcript, so that the two are one tree."""
        prefix = "agent:" if self._is_logged else ""
        return derived_id(f"{self._trace}:{prefix}{thread}")

    def _lost_parent(self, node: Node) -> str | None:
        while node.above >= 0:
            node = self._order[node.above]
        return node.span.parent

    def doubt_tops(self, given: Doubt) -> None:
        for book in self.books.values():
            if book.agent.parent not in self.books:
                book.doubt(given)

    def tell(self, out: Sink, sees_calls: bool) -> None:
        for book in self.books.values():
            agent = book.agent
            if book.end_ns:
                agent.end = book.node.at(book.end_ns)
            if not book.stands_in:
                _judge(book, sees_calls)
            out.agent(book.node.at(book.start_ns), agent)


def _judge(book: Book, sees_calls: bool) -> None:
    agent = book.agent
    worked = book.calls or book.tools or book.children
    agent.outcome = "failed" if book.failed else "completed"
    if book.stop and (book.failed or not worked):
        agent.code, agent.reason = book.stop, REASONS.get(book.stop)
        if not worked:
            agent.outcome, agent.doubt = "refused", None
            return
    if book.calls:
        return
    only_delegates = book.children and (book.directs or not book.tools)
    # In a trace that shows model calls, it failed before its first.
    if only_delegates or (book.failed and not worked and sees_calls):
        agent.cost_usd = 0 if agent.child else None
    elif agent.child or not book.directs:
        agent.doubt = doubt("no_calls", book.dialect)


def _labels(node: Node) -> dict[str, str] | None:
    return {"service.name": node.span.service} if node.span.service else None
