"""Tells a Sink of one conversation's agents, model calls and tool calls."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from shp_trace.core.accesses import accesses_of
from shp_trace.core.usage import BadUsage, Reading, Usage, gemini_usage
from shp_trace.readers.calls import calls_of
from shp_trace.readers.decoding import NO_TIME, text_at, value_at, value_of
from shp_trace.readers.gemini.chat import Chat, Message, ToolCall, text_of
from shp_trace.readers.protocol import Agent, Call, Doubt, Place, Sink, ToolUse
from shp_trace.readers.refusals import Denials, deny, refused_call
from shp_trace.readers.totals import CUT_SHORT

_MAIN = ""
_SPAWNS = ("invoke_agent", "delegate_to_agent", "codebase_investigator", "cli_help", "generalist")
_COUNTS = {
    "input": "promptTokenCount",
    "output": "candidatesTokenCount",
    "cached": "cachedContentTokenCount",
    "thoughts": "thoughtsTokenCount",
    "tool": "toolUsePromptTokenCount",
    "total": "totalTokenCount",
}
_DENIALS = Denials(
    permission_rule=r'Tool execution (?:for "[^"]*" )?denied by policy',
    approval_unavailable=r'Tool execution for "[^"]*" requires user confirmation',
    user_rejected=r"\[Operation Cancelled\] (?:Reason: )?User (?:denied|did not allow)",
    tool_not_granted=r'Unauthorized tool call|Tool "[^"]*" not found',
    outside_workspace=r"Path not in workspace",
    hook=r"Tool execution blocked",
)
_ENDING = re.compile(r"Subagent '[^']*' (?:(failed)|finished)\.(?:\nTermination Reason: (\w+))?")
_OUTCOMES = {
    "GOAL": "completed",
    "ABORTED": "cancelled",
    "MAX_TURNS": "exhausted",
    "TIMEOUT": "exhausted",
}
_STATUS = re.compile(r'"code\\?":\s*([45]\d\d)\b')
_EXITED_BADLY = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)
_ASK_A_MODEL = ("google_web_search", "web_fetch")
_UNLOGGED = Doubt(
    "no_usage",
    "at_least",
    "Gemini CLI's chats have no tokens for a search, a fetch, a compression or a call that breaks "
    "off. Read its OTLP log events alone, or the stream of `shp-trace run`.",
)


class _Spawn(NamedTuple):
    parent: str
    start: Place
    call: ToolCall
    end: Place


def tell(id: str, chats: list[Chat], out: Sink) -> None:
    out.conversation(id)
    threads: dict[str, list[Chat]] = {}
    for chat in sorted(chats, key=lambda each: (each.first.time_ns or 0, -len(each.replies))):
        threads.setdefault(_key(chat, id), []).append(chat)
    spawns = _spawns(threads)
    folder = next(filter(None, map(_folder, chats)), None)
    for key in threads | spawns:
        agent, start = _agent(key, threads.get(key, []), spawns.get(key))
        agent.project = agent.folder = folder
        if key == _MAIN and threads.keys() - spawns.keys() - {_MAIN}:
            agent.doubt = CUT_SHORT  # It has a child that it does not ask for.
        refusal = _refusal(key, key, _response(spawns[key].call)[1]) if key in spawns else None
        if any(_has_unlogged_call(chat, bool(refusal)) for chat in threads.get(key, ())):
            agent.doubt, agent.cost_usd = agent.doubt or _UNLOGGED, None
        out.agent(start, agent)
        if refusal:
            out.call(spawns[key].end, refusal)
    for key, files in threads.items():
        _tell_work(key, files, folder, out)


def _key(chat: Chat, root: str) -> str:
    if chat.header.kind != "subagent":
        return _MAIN
    own = chat.header.session_id
    return own if own and own != root else f"{root}:{chat.header.start_time}"


def _folder(chat: Chat) -> str | None:
    for above in Path(chat.source.path).parents[1:3]:
        with (
            suppress(OSError, ValueError),
            (above / ".project_root").open(encoding="utf-8") as file,
        ):
            return file.readline(4096).strip()
    return next(iter(chat.header.directories or ()), None)


def _spawns(threads: dict[str, list[Chat]]) -> dict[str, _Spawn]:
    """Give each child's spawn. It names the child only once that has ended, so prompts help."""
    found = {
        key: _Spawn(parent, *state)
        for parent, files in threads.items()
        for chat in files
        for key, state in chat.tools.items()
        if state[1].agent_id or state[1].name in _SPAWNS
    }
    spawns = {s.call.agent_id: s for s in found.values() if s.call.agent_id}
    for key, spawn in found.items():
        error = _response(spawn.call)[0] or _turned_down(threads[spawn.parent], spawn.call)
        if spawn.call.agent_id or _DENIALS.code_of(error):
            continue
        given = value_of(spawn.call.args)
        asked = [text for text in given.values() if text_at(text)] if type(given) is dict else []
        free = (k for k in threads if k not in spawns and k not in (_MAIN, spawn.parent))
        child = next((k for k in free if _began_with(threads[k][0], asked)), None)
        if child or not error:
            spawns[child or ":".join(key)] = spawn
    return spawns


def _began_with(chat: Chat, asked: list[str]) -> bool:
    return (bool(asked) and max(asked, key=len) in (chat.prompt or "")) or chat.prompt in asked


def _turned_down(files: list[Chat], call: ToolCall) -> str:
    return next((chat.turned_down[call.id][1] for chat in files if call.id in chat.turned_down), "")


def _response(call: ToolCall) -> tuple[str, str]:
    """Give a tool call's error and its output."""
    result = value_of(call.result)
    first = result[0] if result and isinstance(result, list) else result
    response = value_at(first, "functionResponse", "response")
    return text_at(response, "error") or "", text_at(response, "output") or ""


def _agent(key: str, files: list[Chat], spawn: _Spawn | None) -> tuple[Agent, Place]:
    last = max((chat.last for chat in files), key=lambda at: at.time_ns or 0, default=None)
    agent = Agent(key, end=last, prompt=files[0].prompt if files else None)
    if key == _MAIN and files:
        agent.name = "gemini"
        agent.title = next((chat.summary for chat in reversed(files) if chat.summary), None)
        return agent, files[0].first
    agent.child, agent.parent, agent.secondary = True, _MAIN, not files
    if spawn is None:
        return agent, files[0].first
    agent.parent = spawn.parent
    agent.name = text_at(value_of(spawn.call.args), "agent_name") or spawn.call.name
    agent.outcome = _outcome(spawn.call)
    agent.end = spawn.end if agent.outcome else None
    if files and agent.outcome == "completed" and not any(map(_is_whole, files)):
        agent.doubt = CUT_SHORT
    elif files and agent.outcome and not any(chat.replies for chat in files):
        agent.cost_usd = 0
    return agent, spawn.start


def _has_unlogged_call(chat: Chat, was_refused: bool) -> bool:
    refusals = was_refused + sum(bool(_refusal("", "", said)) for _, said in chat.errors.values())
    used = (call.name for _, call, _ in chat.tools.values() if call.status == "success")
    return chat.is_compressed or chat.given_up > refusals or any(n in _ASK_A_MODEL for n in used)


def _is_whole(child: Chat) -> bool:
    tools = (call.name for _, call, _ in child.tools.values())
    return child.has_answered or "complete_task" in tools


def _outcome(call: ToolCall) -> str | None:
    if call.status != "success":
        return {"error": "failed", "cancelled": "cancelled"}.get(call.status or "")
    # A child that failed is a tool call that succeeded.
    ending = _ENDING.match(_response(call)[1])
    if ending and (ending[1] or ending[2]):
        return _OUTCOMES.get(ending[2], "failed")
    return "completed"


def _refusal(key: str, agent: str, said: str) -> Call | None:
    is_error = said.startswith("[API Error") or ((ending := _ENDING.match(said)) and ending[1])
    if is_error and (status := _STATUS.search(said)):
        return refused_call(f"refused:{key}", agent, None, int(status[1]), said)
    return None


def _tell_work(key: str, files: list[Chat], folder: str | None, out: Sink) -> None:
    # A chat that is resumed in a newer format is copied to a second file.
    replies = {id: reply for chat in reversed(files) for id, reply in chat.replies.items()}
    for id, (at, message) in replies.items():
        if reading := _reading(message, at, out):
            call = Call(f"{key}:{id}", key, message.model, reading.usage, request_id=id)
            call.instrumentation = "gemini"
            for each in calls_of(call, reading):
                out.call(at, each)
    for id, (at, said) in {k: v for chat in files for k, v in chat.errors.items()}.items():
        if refusal := _refusal(id, key, said):
            out.call(at, refusal)
    if not out.wants("tools"):
        return
    turned_down = {k: v for chat in files for k, v in chat.turned_down.items()}
    for ids, (at, asked, end) in {
        k: v for c in reversed(files) for k, v in c.tools.items()
    }.items():
        use = ToolUse(":".join((key, *ids)), key, asked.name, asked.id, copy_key=":".join(ids))
        error, output = _response(asked)
        if asked.status in ("success", "error", "cancelled"):
            use.end = end
        elif asked.id in turned_down:
            use.end, error = turned_down[asked.id]
        _fill(use, asked, error, output)
        given = value_of(asked.args)
        if out.wants("accesses"):
            use.accesses = accesses_of("gemini", asked.name or "", given, folder)
        if out.wants("content"):
            use.arguments, use.result = json.dumps(given, ensure_ascii=False), error or output
        out.tool(at, use)


def _fill(use: ToolUse, asked: ToolCall, error: str, output: str) -> None:
    if code := _DENIALS.code_of(error):
        deny(use, code, "Gemini CLI")
    elif use.end:
        exited_badly = use.tool == "run_shell_command" and _EXITED_BADLY.search(output)
        use.executed = None if asked.status == "cancelled" else True
        use.failed = bool(error or exited_badly or asked.status == "error")


def _reading(message: Message, at: Place, out: Sink) -> Reading | None:
    unknown = Reading(Usage(provider="google"))
    if not message.tokens:
        # The program writes messages of its own, with no model, and empty ones to hold tool calls.
        return unknown if message.model and text_of(value_of(message.content)) else None
    if at.time_ns is None:
        out.problem(at, "bad_time", NO_TIME)
    counts: dict[str, Any] = {_COUNTS.get(name, name): n for name, n in message.tokens.items()}
    try:
        reading = gemini_usage(counts, "google")
    except BadUsage as fault:
        out.problem(at, "bad_usage", str(fault))
        return unknown
    return reading if reading.usage.input_tokens else unknown
