"""What one file says of its thread. A fork's file begins with a replay of its origin."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from shp_trace.core.usage import BadUsage, Reading, Usage, stated
from shp_trace.readers.codex import settings
from shp_trace.readers.codex.counts import Counted, Counts
from shp_trace.readers.codex.header import Header, header_in, task_of
from shp_trace.readers.codex.lines import Info, Payload, decode_line
from shp_trace.readers.codex.tools import Tools
from shp_trace.readers.codex.work import Work
from shp_trace.readers.decoding import NO_TIME, text_at, time_ns, value_at, value_of
from shp_trace.readers.lines import BOM, records_of
from shp_trace.readers.protocol import Place, Sink, Source

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_BY_TIME = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}(?=-7)")  # The start of a version 7 UUID.
_QUIET = ("inter_agent_communication", "inter_agent_communication_metadata")


class Spawn(NamedTuple):
    place: Place
    task: str | None


class Failure(NamedTuple):
    place: Place
    turn: str | None
    model: str | None
    error: Any


class Rollout:
    def __init__(self, source: Source, out: Sink) -> None:
        self.source, self._out, self._hashes = source, out, out.wants("hashes")
        named = _UUID.search(source.file)
        self.header = Header(named[0] if named else source.file)
        self.ancestors: list[str] = []
        """The threads whose headers it replays, the oldest last."""
        self.first = self.last = Place(source.source_id, 1)
        self.calls: list[Counted] = []
        self.counts = Counts()
        self.tools = Tools(out) if out.wants("tools") else None
        self.spawns: dict[str, Spawn] = {}
        self.completions: dict[str, int] = {}
        """When it last heard that each child had completed."""
        self.failures: list[Failure] = []
        self.grants: set[str] = set()
        self.outcome: str | None = None
        self.title: str | None = None
        self.prompt: str | None = None
        self.model: str | None = None
        self.work = Work()
        self.reviews: list[int] = []
        """When it began each review. A thread of its own does that, with its own rollout."""
        self.compacted_unseen = self._reviewing = self._reviewed = False
        self._has_header = self._in_replayed_turn = self._in_own_turn = False
        self._turn: str | None = None
        self._tier: str | None = None
        self._offered: set[str] = set()
        self._spawning: set[str | None] = set()
        self._billed = Usage()

    def read(self) -> None:
        number, timeless = None, True
        for number, text, line in records_of(self.source, decode_line, self._out):
            kind, said = line.type, line.payload
            self._number, self._text, self._line = number, text, line
            if said is not None and (kind == "event_msg" or kind == "response_item"):
                if take := _WITHIN.get(said.type):
                    take(self, said)
            elif said is not None and (take := _LINES.get(kind)):
                take(self, said)
            elif kind not in _QUIET:
                self._pass_over()
            if timeless:
                self.first = self._place()
                timeless = self.first.time_ns is None
        if number:
            self.last = self._place()

    @property
    def has_uncounted_work(self) -> bool:
        """A turn's work got no count, or the provider's own tool was used after the last one."""
        billed = self._billed
        return self.work.has_uncounted_turn or bool(billed.web_searches or billed.also_billed)

    @property
    def _inherited(self) -> bool:
        # When Codex migrates an old rollout, it may put this ordinal after the thread's own work.
        ordinal = self._line.ordinal
        below = ordinal is not None and ordinal < self.header.first_own_ordinal
        return self._in_replayed_turn or (below and not self._in_own_turn)

    def _place(self) -> Place:
        text = self._text if self._hashes else None
        return Place(self.source.source_id, self._number, time_ns(self._line.timestamp), text)

    def _payload(self) -> Any:
        """Decode all of a line of a rare kind."""
        return value_at(value_of(self._text.removeprefix(BOM)), "payload") or {}

    def _problem(self, code: str, cause: str, *, skipped: bool) -> None:
        at = Place(self.source.source_id, self._number, text=self._text)
        self._out.problem(at, code, cause, skipped=skipped)

    def _pass_over(self) -> None:
        if b'"output_tokens":' in self._text:
            cause = "token counts on a line of a type that we do not know"
            self._problem("unknown_usage", cause, skipped=True)
        else:
            self._out.passed_over("rollout line")

    def on_header(self, said: Payload) -> None:
        payload = self._payload()
        if (header := header_in(payload)) and not self._has_header:
            self.header, self._has_header = header, True
            self.counts.may_inherit = bool(header.kin or payload.get("history_base"))
            if self.tools:
                self.tools.folder = header.cwd
        elif header and header.id != self.header.id:
            self.ancestors.append(header.id)

    def on_context(self, said: Payload) -> None:
        self._begin(said.turn_id or self._turn)
        self._reviewing = False  # A crash may have cut one off.
        self.model = text_at(said.model) or self.model
        if b'"service_tier"' in self._text:
            self._set_tier(self._payload())
        if self.tools and not self._inherited:
            context = self._payload()
            sandbox = settings.sandbox_grants(context)
            self.grants |= sandbox
            self.tools.sandboxed = settings.ANYWHERE not in sandbox
            self.tools.folder = text_at(context, "cwd") or self.tools.folder

    def on_settings(self, said: Payload) -> None:
        named = b"service_tier" in self._text or b"\\u00" in self._text
        self._set_tier(value_at(self._payload(), "thread_settings") if named else None)

    def _set_tier(self, given: Any) -> None:
        tier = stated(text_at(given, "service_tier"))
        self._tier = "priority" if tier == "fast" else tier

    def on_world(self, said: Payload) -> None:
        if self.tools:
            settings.change_tools(self._offered, self._payload())

    def _begin(self, turn: str | None) -> None:
        self._turn = turn
        began, born = _BY_TIME.match(turn or ""), _BY_TIME.match(self.header.id)
        if began and born:
            is_fork = bool(self.header.forked_from or self.ancestors)
            self._in_replayed_turn = is_fork and began[0] < born[0]
            self._in_own_turn = began[0] > born[0]
        else:
            self._in_replayed_turn = self._in_own_turn = False

    def on_start(self, said: Payload) -> None:
        self._begin(said.turn_id)
        if not self._inherited:
            self.outcome = "unfinished"
        self.work.start_turn()

    def on_end(self, said: Payload) -> None:
        if self._inherited:
            return
        self.grants |= self._offered
        error = value_at(self._payload(), "error") if b'"error"' in self._text else None
        if error:
            self.failures.append(Failure(self._place(), self._turn, self.model, error))
        ending = "cancelled" if said.type == "turn_aborted" else "completed"
        self.outcome = "failed" if error else ending
        self.work.end_turn(cancelled=ending == "cancelled")

    def on_review(self, said: Payload) -> None:
        if not self._inherited:
            self.reviews.append(self._place().time_ns or 0)
            self._reviewing = True
        self.counts.rest()

    def on_review_end(self, said: Payload) -> None:
        self._reviewing, self._reviewed = False, True

    def on_count(self, said: Payload) -> None:
        if said.info and not self.counts.is_repeat(said.info):
            self.on_usage(said)
        elif not (self._inherited or self._reviewing):
            self.work.repeated_count()

    def on_usage(self, said: Payload) -> None:
        try:
            if said.type is None:
                call = self.counts.record(said, self._place(), self._turn)
            else:
                call = self.counts.running_total(said.info or Info(), self._place(), self._turn)
        except BadUsage as fault:
            self._problem("bad_usage", str(fault), skipped=False)
            call = Counted(self._place(), Reading(Usage()), self._turn, said.response_id)
        if call is None:
            return
        if call.place.time_ns is None:
            self._problem("bad_time", NO_TIME, skipped=False)
        call.model = text_at(said.model) or self.model
        call.inherited = self._inherited or said.thread_id not in (None, self.header.id)
        if self._reviewing:
            call.review_ns = self.reviews[-1]
        elif not call.inherited:
            self.work.count()
        usage, billed = call.reading.usage, self._billed
        usage.service_tier = self._tier
        if billed.web_searches or billed.also_billed:
            usage.web_searches, usage.also_billed = billed.web_searches, billed.also_billed
            self._billed = Usage()
        if self._offered and not call.inherited:
            self.grants |= self._offered
        self.calls.append(call)

    def on_compaction(self, said: Payload) -> None:
        # A compaction with no summary was made by the server, and no running total has it.
        if not (self._inherited or self.counts.has_records or value_of(said.message)):
            self.compacted_unseen = True

    def on_message(self, said: Payload) -> None:
        # The message that follows a review is that review's answer.
        if said.role == "assistant" and not (self._inherited or self._reviewed):
            self.work.message()
        self._reviewed = False

    def on_reasoning(self, said: Payload) -> None:
        if not self._inherited:
            self.work.answer()

    def on_prompt(self, said: Payload) -> None:
        if self.prompt is None and not self._inherited:
            self.prompt = text_at(value_of(said.message))

    def on_title(self, said: Payload) -> None:
        if said.thread_id in (None, self.header.id):
            self.title = text_at(self._payload(), "thread_name")

    def on_hosted_tool(self, said: Payload) -> None:
        if said.type != "web_search_call":
            self._billed.also_billed = said.type
        elif text_at(value_of(said.action), "type") in (None, "search"):
            self._billed.web_searches = (self._billed.web_searches or 0) + 1

    def on_tool_call(self, said: Payload) -> None:
        if self._inherited:
            return
        self.work.answer()
        if said.name == "spawn_agent":
            self._spawning.add(said.call_id)
        if self.tools:
            self.tools.call(said, self._place())

    def on_tool_output(self, said: Payload) -> None:
        if said.call_id in self._spawning:
            found = re.search(r'"agent_id":\s*"([^"]+)"', text_at(value_of(said.output)) or "")
            self._spawned(found and found[1])
        if self.tools:
            self.tools.output(said, self._place())

    def on_item(self, said: Payload) -> None:
        if (item := said.item) is None or self._inherited:
            return
        if item.type in _REVIEWS:
            _REVIEWS[item.type](self, said)
        elif item.type in ("CommandExecution", "FileChange", "McpToolCall"):
            if self.tools:
                self.tools.item(item)
        elif item.type == "SubAgentActivity" and item.kind == "started":
            self._spawned(item.agent_thread_id, item.agent_path)
        elif item.type == "CollabAgentToolCall" and item.tool == "spawn_agent":
            for child in item.receiver_thread_ids or ():
                self._spawned(child)
        elif item.type == "SubAgentActivity" and item.kind == "completed":
            self.completions[item.agent_thread_id or ""] = self._place().time_ns or 0
        elif item.type == "CollabAgentToolCall" and isinstance(item.agents_states, dict):
            done = (id for id, state in item.agents_states.items() if text_at(state, "completed"))
            self.completions |= dict.fromkeys(done, self._place().time_ns or 0)
        elif item.type == "UserMessage" and self.prompt is None:
            parts = value_of(item.content)
            self.prompt = text_at(parts[0], "text") if parts and isinstance(parts, list) else None

    def on_spawn(self, said: Payload) -> None:
        event = self._payload()
        if event.get("kind") in (None, "started") and not self._inherited:
            child = text_at(event, "new_thread_id") or text_at(event, "agent_thread_id")
            self._spawned(child, text_at(event, "agent_path"))

    def _spawned(self, child: str | None, path: str | None = None) -> None:
        if child and child not in self.spawns:
            self.spawns[child] = Spawn(self._place(), task_of(path))


_Take = Callable[[Rollout, Payload], None]


def _each(kinds: str, take: _Take) -> dict[str | None, _Take]:
    return dict.fromkeys(kinds.split(), take)


_LINES: dict[str | None, _Take] = {
    "session_meta": Rollout.on_header,
    "turn_context": Rollout.on_context,
    "world_state": Rollout.on_world,
    "token_usage_record": Rollout.on_usage,
    "compacted": Rollout.on_compaction,
}
_REVIEWS: dict[str | None, _Take] = {
    **_each("entered_review_mode EnteredReviewMode", Rollout.on_review),
    **_each("exited_review_mode ExitedReviewMode", Rollout.on_review_end),
}
_WITHIN: dict[str | None, _Take] = {
    **_REVIEWS,
    "token_count": Rollout.on_count,
    "reasoning": Rollout.on_reasoning,
    "item_completed": Rollout.on_item,
    "message": Rollout.on_message,
    "user_message": Rollout.on_prompt,
    "thread_name_updated": Rollout.on_title,
    "thread_settings_applied": Rollout.on_settings,
    **_each("task_started turn_started", Rollout.on_start),
    **_each("task_complete turn_complete turn_aborted", Rollout.on_end),
    **_each("function_call custom_tool_call local_shell_call", Rollout.on_tool_call),
    **_each("function_call_output custom_tool_call_output", Rollout.on_tool_output),
    **_each("web_search_call image_generation_call", Rollout.on_hosted_tool),
    **_each("collab_agent_spawn_end sub_agent_activity", Rollout.on_spawn),
}
