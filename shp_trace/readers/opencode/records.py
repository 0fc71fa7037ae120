"""Tells a Sink of one conversation's agents, model calls and tool calls."""

import json
import math
import re
from collections.abc import Iterator

from shp_trace.core.accesses import accesses_of
from shp_trace.readers.decoding import text_at, value_of
from shp_trace.readers.opencode.calls import calls_in, doubt_of
from shp_trace.readers.opencode.rows import Metadata, Part, State, Thread, Turn, at
from shp_trace.readers.protocol import Agent, Place, Sink, ToolUse
from shp_trace.readers.refusals import Denials, deny
from shp_trace.readers.totals import CUT_SHORT

_DENIALS = Denials(
    "Error: ",
    permission_rule="The user has specified a rule",
    user_rejected="The user rejected permission",
    tool_not_granted="Model tried to call unavailable tool",
)
_CHILD_TITLE = re.compile(r"(.*) \(@([^()]+) subagent\)", re.DOTALL)
_NO_TITLE = re.compile(r"(?:New|Child) session - \d{4}-")


def tell(top: str, threads: dict[str, Thread], out: Sink) -> None:
    out.conversation(top)
    spawns = {
        child: (id, place, state)
        for id, each in threads.items()
        for child, place, state in _spawns(each)
    }
    for id, thread in threads.items():
        calls = list(calls_in(id, thread, out))
        agent = _agent(id, thread)
        agent.doubt = doubt_of(thread, [call for _, call in calls])
        if agent.child:
            _end_child(agent, thread, spawns[id][2] if id in spawns else None)
            agent.cost_usd = 0 if agent.end and not calls and not agent.doubt else None
        out.agent(thread.place, agent)
        for place, call in calls:
            out.call(place, call)
        for turn in thread.turns if out.wants("tools") else ():
            _tell_tools(id, thread, turn, out)
    for child, (parent, place, state) in spawns.items():
        if child not in threads:
            given = value_of(state.input)
            gone = Agent(child, parent, text_at(given, "subagent_type"), child=True, secondary=True)
            gone.end, gone.title = at(place, state.time.end), text_at(given, "description")
            out.agent(at(place, state.time.start), gone)


def _spawns(thread: Thread) -> Iterator[tuple[str, Place, State]]:
    for turn in thread.turns:
        for _, place, part in () if thread.is_copy(turn) else turn.parts:
            state = part.state if part.tool == "task" else None
            if state and state.metadata and (child := text_at(state.metadata.session_id)):
                yield child, place, state


def _agent(id: str, thread: Thread) -> Agent:
    session = thread.session
    agent = Agent(id, session.parent_id or None, "opencode", child=bool(session.parent_id))
    agent.project = agent.folder = session.directory
    agent.title = None if _NO_TITLE.match(session.title or "") else session.title
    own = [turn for turn in thread.turns if not thread.is_copy(turn)]
    agent.end = at(own[-1].place, own[-1].message.time.completed) if own else thread.place
    texts = (part.text for turn in own[:1] for _, _, part in turn.parts if part.type == "text")
    agent.prompt = next((text_at(value_of(text)) for text in texts), None)
    if agent.child:
        said = next((turn.message.agent or turn.message.mode for turn in reversed(own)), None)
        titled = _CHILD_TITLE.fullmatch(session.title or "")
        agent.name = session.agent or (titled[2] if titled else said)
        agent.title = titled[1] if titled else agent.title
    return agent


def _end_child(agent: Agent, thread: Thread, spawn: State | None) -> None:
    last = thread.turns[-1].message if thread.turns else None
    status = spawn.status if spawn else None
    if last and last.error:
        was_stopped = text_at(last.error, "name") == "MessageAbortedError"
        agent.outcome = "cancelled" if was_stopped else "failed"
    elif status == "error":
        agent.outcome = "failed"
    elif last and last.time.completed and (last.finish != "tool-calls" or status == "completed"):
        agent.outcome = "completed"
    else:
        agent.end = None
        if spawn and status == "completed" and not _goes_on(thread, spawn):
            agent.doubt = agent.doubt or CUT_SHORT


def _goes_on(thread: Thread, spawn: State) -> bool:
    """A child may be left to work in the background, or be taken up again."""
    began = (turn.message.time.created or 0 for turn in thread.turns)
    is_apart = bool(spawn.metadata and spawn.metadata.background)
    return is_apart or max(began, default=0) > (spawn.time.end or math.inf)


def _tell_tools(id: str, thread: Thread, turn: Turn, out: Sink) -> None:
    folder = text_at(turn.message.path, "cwd") or thread.session.directory
    for key, place, part in turn.parts:
        if part.type == "tool" and (state := part.state):
            use, given = _use(key, id, place, part, state), value_of(state.input)
            use.secondary = thread.is_copy(turn)
            if out.wants("accesses"):
                # The arguments of a tool that was not granted are not kept.
                known = None if part.tool == "invalid" else given
                use.accesses = accesses_of("opencode", use.tool or "", known, folder)
            if out.wants("content"):
                use.arguments = json.dumps(given, ensure_ascii=False)
                use.result = text_at(state.error) or text_at(value_of(state.output))
            out.tool(at(place, state.time.start), use)


def _use(key: str, agent: str, place: Place, part: Part, state: State) -> ToolUse:
    use = ToolUse(key, agent, part.tool, part.call_id)
    use.copy_key = f"opencode:{state.time.start}:{place.time_ns}:{part.call_id}"
    error = text_at(state.error) or ""
    if part.tool == "invalid":
        given = value_of(state.input)
        use.tool, error = text_at(given, "tool") or part.tool, text_at(given, "error") or "invalid"
    if state.status in ("completed", "error"):
        use.end = at(place, state.time.end)
        exit = (state.metadata or Metadata()).exit
        use.executed, use.failed = part.tool != "invalid", bool(error or exit)
    # The error of a child's denied call is also that of the call that spawned it.
    has_child = state.metadata and state.metadata.session_id
    if (code := _DENIALS.code_of(error)) and not has_child:
        deny(use, code, "OpenCode")
    return use
