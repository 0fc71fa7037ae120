"""What the lines of one conversation say, gathered so that their order does not matter."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from shp_trace.readers.claude_code.lines import Block, Line, Link, Message, link_in
from shp_trace.readers.decoding import value_of
from shp_trace.readers.protocol import Place

MAIN = ""
SPAWNS = ("Task", "Agent", "Workflow")
_SYNTHETIC = "<synthetic>"
_NOTIFICATION = re.compile(r"<task-notification>(.*?)(?:</task-notification>|<summary>|\Z)", re.S)
_TAG = re.compile(r"<(task-id|tool-use-id|status)>([^<]*)<")
_LATEST = 2**63


class Spot(Place):
    """A place, with the agent's thread and the file that it is in."""

    thread: str = MAIN
    path: Path = Path()

    @property
    def rank(self) -> tuple[bool, int, str]:
        # Copies of the main thread's lines turn up in side threads.
        return self.thread != MAIN, self.time_ns or _LATEST, self.thread


class Reply(Struct, gc=False):
    place: Spot
    model: str | None
    usage: dict[str, Any]
    output: Any
    stop_reason: str | None


class Use(Struct, gc=False):
    place: Spot
    name: str
    input: Any


class Outcome(Struct, gc=False):
    """A tool's result, or a later notice of how a background child ended."""

    place: Spot
    failed: bool = False
    denial: str | None = None
    link: Link | None = None
    text: Any = None


class Thread(Struct, gc=False):
    """The main conversation, or one child."""

    first: Spot
    last: Spot
    prompt: str | None = None
    cwd: str | None = None


class Session:
    def __init__(self, id: str, keep_text: bool) -> None:
        self.id = id
        self.forked = False
        self.threads: dict[str, Thread] = {}
        self.replies: dict[str, Reply] = {}
        self.uses: dict[str, Use] = {}
        self.results: dict[str, Outcome] = {}
        self.notices: dict[str, Outcome] = {}
        self.spawned_by: dict[str, str] = {}
        self._keep_text = keep_text
        self._named: dict[str | None, Any] = {}
        self._summaries: list[Line] = []
        self._uuids: set[str | None] = set()

    @property
    def title(self) -> str | None:
        """Give the user's latest name for it, or else Claude Code's."""
        # A file may begin with summaries of other conversations, so each names a line of its own.
        own = [s.summary for s in self._summaries if str(s.leaf_uuid) in self._uuids]
        titles = (self._named.get("custom-title"), self._named.get("ai-title"), *reversed(own))
        return next((title for title in titles if title and isinstance(title, str)), None)

    def add(self, line: Line, place: Spot) -> None:
        message = line.message
        if isinstance(message, Message) and line.type in ("assistant", "user"):
            thread = self._extend_thread(line, place)
            self._uuids.add(line.uuid)
            if line.type == "assistant":
                self._add_call(line, message, place)
            elif line.parent_uuid is None and isinstance(message.content, str):
                thread.prompt = message.content
            self._add_blocks(line, message, place)
        elif line.type == "progress" and line.parent_tool_use_id:
            # It embeds a copy of the child's message, which must not be counted.
            if child := link_in(line.data).agent_id:
                self.spawned_by[child] = line.parent_tool_use_id
        elif line.type == "queue-operation":
            self._add_notices(value_of(line.content), place)
        elif line.type in ("custom-title", "ai-title"):
            self._named[line.type] = line.custom_title or line.ai_title
        elif line.type == "summary":
            self._summaries.append(line)

    def _extend_thread(self, line: Line, place: Spot) -> Thread:
        self.forked = self.forked or len(line.forked_from) > 4
        thread = self.threads.get(place.thread)
        if thread is None:
            thread = self.threads[place.thread] = Thread(place, place, cwd=line.cwd)
        elif place.time_ns:
            if place.time_ns < (thread.first.time_ns or _LATEST):
                thread.first, thread.cwd = place, line.cwd or thread.cwd
            if not thread.last.time_ns or place.time_ns > thread.last.time_ns:
                thread.last = place
        return thread

    def _add_call(self, line: Line, message: Message, place: Spot) -> None:
        if message.model == _SYNTHETIC:
            return
        key = message.id or line.request_id or line.uuid or f"{place.path}:{place.line}"
        usage = message.usage or {}
        output = usage.get("output_tokens")
        size = output if isinstance(output, int | float) else -1
        call = self.replies.get(key)
        if call is None:
            self.replies[key] = Reply(place, message.model, usage, size, message.stop_reason)
            return
        # A call is logged once for each block of its reply, and its output count grows.
        if size > call.output:
            call.usage, call.output = usage, size
        if place.rank < call.place.rank:
            call.place = place
        call.stop_reason = call.stop_reason or message.stop_reason

    def _add_blocks(self, line: Line, message: Message, place: Spot) -> None:
        if not isinstance(message.content, list):
            self._add_notices(message.content if line.type == "user" else None, place)
            return
        for block in message.content:
            if not isinstance(block, Block):
                continue
            if block.type == "tool_use" and block.id:
                known = self.uses.get(block.id)
                if known is None or place.rank < known.place.rank:
                    wanted = self._keep_text or block.name in SPAWNS
                    given = value_of(block.input) if wanted else None
                    self.uses[block.id] = Use(place, block.name or "", given)
            elif block.type == "tool_result" and block.tool_use_id:
                self._add_result(line, block, block.tool_use_id, place)
            elif block.type == "text" and line.type == "user":
                self._add_notices(value_of(block.text), place)

    def _add_result(self, line: Line, block: Block, id: str, place: Spot) -> None:
        known = self.results.get(id)
        if known and known.place.rank <= place.rank:
            return
        denial, link = line.tool_denial_kind, None
        if block.is_error and not denial:
            said = value_of(line.tool_use_result)
            denial = "user-rejected" if said == "User rejected tool use" else None
        if id not in self.uses or self.uses[id].name in SPAWNS:
            link = link_in(line.tool_use_result)
        text = value_of(block.content) if self._keep_text else None
        self.results[id] = Outcome(place, bool(block.is_error), denial, link, text)

    def _add_notices(self, text: Any, place: Spot) -> None:
        if not isinstance(text, str) or "<task-notification>" not in text:
            return
        for body in _NOTIFICATION.findall(text):
            tags = dict(_TAG.findall(body))
            notice = Outcome(place, link=Link(status=tags.get("status")))
            for key in filter(None, (tags.get("tool-use-id"), tags.get("task-id"))):
                if key not in self.notices or place.rank < self.notices[key].place.rank:
                    self.notices[key] = notice
