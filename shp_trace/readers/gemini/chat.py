"""What one file says of its agent. A message is logged again whenever it changes."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct, field

from shp_trace.readers.decoding import BadLine, LineDecoder, text_at, time_ns, value_at, value_of
from shp_trace.readers.lines import MAX_LINE_BYTES, blocks_of, lines_in, records_of
from shp_trace.readers.protocol import Place, Sink, Source

_NULL = Raw(b"null")


class ToolCall(Struct, rename="camel", gc=False):
    id: str | None = None
    name: str | None = None
    status: str | None = None
    timestamp: Any = None
    agent_id: str | None = None
    args: Raw = _NULL
    result: Raw = _NULL


class Message(Struct, rename="camel", gc=False):
    id: str | None = None
    type: str | None = None
    timestamp: Any = None
    model: str | None = None
    tokens: dict[str, Any] | None = None
    tool_calls: list[ToolCall] | None = None
    content: Raw = _NULL


class Facts(Message, gc=False):
    """A header, or a change to it. In older versions it is the whole file."""

    session_id: str | None = None
    start_time: Any = None
    kind: str | None = None
    summary: str | None = None
    directories: list[str] | None = None
    messages: list[Message] | None = None


class _Line(Facts, gc=False):
    changed: Facts | None = field(default=None, name="$set")
    # What these take back or edit was paid for all the same.
    patch: Raw = field(default=_NULL, name="$patch")
    rewind: Raw = field(default=_NULL, name="$rewindTo")


_decode = LineDecoder(_Line, "a chat's record")


class Chat:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.header = Facts()
        self.summary: str | None = None
        self.prompt: str | None = None
        self.first = self.last = Place(source.source_id, 1)
        self.replies: dict[str, tuple[Place, Message]] = {}
        self.tools: dict[tuple[str, str], tuple[Place, ToolCall, Place]] = {}
        """By message and call: where it was asked for, its latest state, and where that is."""
        self.has_answered = False
        """Its latest message is a reply that asks for no tool."""
        self.is_compressed = self._is_waiting = False
        self.given_up = 0
        """How many requests it took back before their answer, as it does when one fails."""
        self.errors: dict[str, tuple[Place, str]] = {}
        self.turned_down: dict[str | None, tuple[Place, str]] = {}
        """The errors that answered tool calls, some of which stay `scheduled`."""

    def read(self, out: Sink, by_line: bool) -> None:
        lines = records_of(self.source, _decode, out) if by_line else _whole(self.source, out)
        for number, text, line in lines:
            at = Place(self.source.source_id, number, text=text if out.wants("hashes") else None)
            facts = line.changed or line
            self.summary = facts.summary or self.summary
            if line.session_id and not self.header.session_id:
                self.header = line
                self._extend(Place(at.source_id, number, time_ns(line.start_time), at.text))
            for message in facts.messages or ([line] if line.type else ()):
                self._add(message, Place(at.source_id, number, time_ns(message.timestamp), at.text))
            if self._is_waiting and line.rewind != _NULL:
                self.given_up, self._is_waiting = self.given_up + 1, False
            if not (line.type or line.session_id or line.changed) and line.patch == line.rewind:
                out.passed_over("chat line")

    def _extend(self, at: Place) -> None:
        if at.time_ns and at.time_ns < (self.first.time_ns or at.time_ns + 1):
            self.first = at
        if at.time_ns and at.time_ns >= (self.last.time_ns or 0):
            self.last = at

    def _add(self, message: Message, at: Place) -> None:
        self._extend(at)
        id = message.id or f"{self.header.session_id}:{message.timestamp}"
        if message.type == "user":
            self._add_input(message, at)
            self.has_answered, self._is_waiting = False, True
        elif message.type == "error":
            self.errors[id] = at, text_of(value_of(message.content))
        elif message.type == "gemini":
            known, self.has_answered = self.replies.get(id), not message.tool_calls
            self._is_waiting = self._is_waiting and known is not None
            if known is None or (message.tokens and message.tokens != known[1].tokens):
                self.replies[id] = at, message
            for nth, call in enumerate(message.tool_calls or ()):
                self._add_tool((id, call.id or str(nth)), call, at)

    def _add_tool(self, key: tuple[str, str], call: ToolCall, at: Place) -> None:
        known = self.tools.get(key)
        if known is None or call.result != _NULL or known[1].result == _NULL:
            end = Place(at.source_id, at.line, time_ns(call.timestamp) or at.time_ns, at.text)
            self.tools[key] = known[0] if known else at, call, end
            self._extend(end)

    def _add_input(self, message: Message, at: Place) -> None:
        raw = bytes(message.content)
        if self.prompt is not None and b'"error"' not in raw and b"state_snapshot" not in raw:
            return
        content = value_of(message.content)
        text = text_of(content)
        self.is_compressed |= "<state_snapshot>" in text
        if self.prompt is None and not text.startswith("<session_context>"):
            self.prompt = text
        for part in content if isinstance(content, list) else ():
            if error := text_at(
                response := value_at(part, "functionResponse"), "response", "error"
            ):
                self.turned_down[text_at(response, "id")] = at, error


def text_of(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    return "".join(text_at(part) or text_at(part, "text") or "" for part in parts)


def _whole(source: Source, out: Sink) -> Iterator[tuple[int, bytes, _Line]]:
    """Read an older chat, which is one document."""
    text = bytearray()
    for first, block in blocks_of(source, out):
        out.scan(source, first, lines_in(block))
        if len(text) <= 16 * MAX_LINE_BYTES:
            text += block + b"\n"
    try:
        yield 1, bytes(text[:4096]), _decode(bytes(text))
    except BadLine as fault:
        out.problem(Place(source.source_id, 1, text=bytes(text[:4096])), *fault.args, skipped=True)
