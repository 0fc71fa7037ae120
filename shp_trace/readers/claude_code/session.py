"""What the lines of one conversation say, gathered so that their order does not matter."""

import re
from typing import Any

from msgspec import Raw, Struct

from shp_trace.core.accesses import Access, accesses_of
from shp_trace.readers.claude_code.denials import denial_of, text_of, was_turned_down
from shp_trace.readers.claude_code.lines import Block, Line, Link, Message, Spot, link_in
from shp_trace.readers.claude_code.replies import Replies
from shp_trace.readers.claude_code.stated import CostState
from shp_trace.readers.decoding import value_of
from shp_trace.readers.protocol import Sink

SPAWNS = ("Task", "Agent", "Workflow")
TITLES = frozenset(("custom-title", "ai-title", "summary"))
NOTES = TITLES | {"progress", "queue-operation", "system"}
_NOTIFICATION = re.compile(
    r"<task-notification>([^<]*(?:<(?!/task-notification>|summary>)[^<]*)*+)"
)
_TAG = re.compile(r"<(task-id|tool-use-id|status)>([^<]*)<")
_LATEST = 2**63
_UNIQUE_USE_CHARS = 16  # A shorter id of a tool call may be used again, even for a spawn.


class Use(Struct, gc=False):
    place: Spot
    name: str
    input: Any
    id: str
    alike: int
    accesses: tuple[Access, ...] | None


class Outcome(Struct, gc=False):
    """A tool's result, or a later notice of how a background child ended."""

    place: Spot
    failed: bool = False
    denial: str | None = None
    link: Link | None = None
    text: Any = None
    turned_down: bool = False


class Thread(Struct, gc=False):
    """The main conversation, or one child."""

    first: Spot
    last: Spot
    prompt: str | None = None
    cwd: str | None = None
    turns: int = 0
    tool_limits: Any = None


class Session:
    def __init__(self, id: str, out: Sink) -> None:
        self.id = id
        self.forked = False
        self.threads: dict[str, Thread] = {}
        self.replies = Replies()
        self.costs: list[tuple[int, CostState]] = []
        self.uses: dict[str, Use] = {}
        self.results: dict[str, Outcome] = {}
        self.notices: dict[str, Outcome] = {}
        self.spawned_by: dict[str, str] = {}
        self.compactions: dict[str, Spot] = {}
        self._keep_text, self._all_tools = out.wants("content"), out.wants("tools")
        self._accesses = out.wants("accesses")
        self._keys: dict[tuple[str, str], str] = {}
        """The key of the latest use of an id in a thread, where that id was used before."""
        self._named: dict[str | None, Any] = {}
        self._summaries: list[Line] = []
        self._uuids: list[str | None] = []

    @property
    def title(self) -> str | None:
        """Give the user's latest name for it, or else Claude Code's."""
        # A file may begin with summaries of other conversations, so each names a line of its own.
        uuids = set(self._uuids if self._summaries else ())
        own = [s.summary for s in self._summaries if str(s.leaf_uuid) in uuids]
        titles = (self._named.get("custom-title"), self._named.get("ai-title"), *reversed(own))
        return next((title for title in titles if title and isinstance(title, str)), None)

    def add_message(self, line: Line, message: Message, place: Spot) -> None:
        thread, time_ns = self.threads.get(place.thread), place.time_ns
        if thread is None:
            thread = self.threads[place.thread] = Thread(place, place, cwd=line.cwd)
        elif time_ns:
            if time_ns < (thread.first.time_ns or _LATEST):
                thread.first, thread.cwd = place, line.cwd or thread.cwd
            if time_ns > (thread.last.time_ns or 0):
                thread.last = place
        if line.forked_from and len(line.forked_from) > 4:
            self.forked = True
        if line.tool_limits and thread.tool_limits is None and len(line.tool_limits) > 4:
            thread.tool_limits = value_of(line.tool_limits)
        self._uuids.append(line.uuid)
        content = message.content
        if line.type == "assistant":
            self.replies.add(line, message, place, thread.turns)
        else:
            thread.turns += 1
            if type(content) is str:
                thread.prompt = content if line.parent_uuid is None else thread.prompt
                self._add_notices(content, place)
        for block in content if type(content) is list else ():
            if not isinstance(block, Block):
                continue
            if block.type == "tool_use" and block.id:
                self._add_use(block, block.id, place, line.cwd)
            elif block.type == "tool_result" and block.tool_use_id:
                self._add_result(line, block, block.tool_use_id, place)
            elif block.type == "text" and line.type == "user":
                self._add_raw_notices(block.text, place)

    def add_note(self, line: Line, place: Spot) -> None:
        """Take a line of one of the types in `NOTES`."""
        if line.type == "progress" and line.parent_tool_use_id:
            # It embeds a copy of the child's message, which must not be counted.
            if child := link_in(line.data).agent_id:
                self.spawned_by[child] = line.parent_tool_use_id
        elif line.type == "system" and line.subtype == "compact_boundary":
            # A copy keeps its id and its time.
            key = f"{line.uuid} {place.time_ns}"
            if key not in self.compactions or place.rank < self.compactions[key].rank:
                self.compactions[key] = place
        elif line.type == "queue-operation":
            self._add_raw_notices(line.content, place)
        elif line.type in ("custom-title", "ai-title"):
            self._named[line.type] = line.custom_title or line.ai_title
        elif line.type == "summary":
            self._summaries.append(line)

    def _add_use(self, block: Block, id: str, place: Spot, cwd: str | None) -> None:
        spawns = block.name in SPAWNS
        key = self._keys.get((id, place.thread), id) if self._keys else id
        known = self.uses.get(key)
        if known and place.time_ns and place.time_ns != known.place.time_ns:
            # A copy keeps its time. Some relays number the calls of each reply from 0.
            result = self.results.get(key) if len(id) < _UNIQUE_USE_CHARS else None
            if result and (result.place.time_ns or _LATEST) < place.time_ns:
                key = self._keys[id, place.thread] = f"{id}@{place.time_ns}"
                known = self.uses.get(key)
        if known is None or place.rank < known.place.rank:
            name, keep = block.name or "", self._keep_text or spawns
            given = value_of(block.input) if keep or self._accesses else None
            touched = accesses_of("claude-code", name, given, cwd) if self._accesses else None
            alike = hash(bytes(block.input)) if self._all_tools else 0
            self.uses[key] = Use(place, name, given if keep else None, id, alike, touched)

    def _add_result(self, line: Line, block: Block, id: str, place: Spot) -> None:
        key = self._keys.get((id, place.thread), id) if self._keys else id
        use = self.uses.get(key)
        may_spawn = use is None or use.name in SPAWNS
        if not (may_spawn or self._all_tools or len(id) < _UNIQUE_USE_CHARS):
            return
        known = self.results.get(key)
        if known and known.place.rank <= place.rank:
            return
        result = self.results[key] = Outcome(place, bool(block.is_error), line.tool_denial_kind)
        if may_spawn:
            result.link = link_in(line.tool_use_result)
        if block.is_error and (may_spawn or self._all_tools):
            text = text_of(value_of(block.content))
            result.denial, result.turned_down = denial_of(line, text), was_turned_down(text)
        if self._keep_text:
            result.text = value_of(block.content)

    def _add_raw_notices(self, raw: Raw, place: Spot) -> None:
        if bytes(raw).find(b"task-notification") >= 0:
            self._add_notices(value_of(raw), place)

    def _add_notices(self, text: Any, place: Spot) -> None:
        if not isinstance(text, str) or "<" not in text or "<task-notification>" not in text:
            return
        for body in _NOTIFICATION.findall(text):
            tags = dict(_TAG.findall(body))
            notice = Outcome(place, link=Link(status=tags.get("status")))
            for key in filter(None, (tags.get("tool-use-id"), tags.get("task-id"))):
                if key not in self.notices or place.rank < self.notices[key].place.rank:
                    self.notices[key] = notice
