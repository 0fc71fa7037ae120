"""Tells a Sink of one conversation's agents, model calls and tool calls."""

import json
from typing import Any

from shp_trace.core.usage import Usage
from shp_trace.readers.claude_code.children import STOPS, Child, children_of
from shp_trace.readers.claude_code.session import MAIN, Reply, Session
from shp_trace.readers.protocol import Agent, Call, Sink, ToolUse


def tell(session: Session, out: Sink) -> None:
    ended_ns = max((thread.last.time_ns or 0 for thread in session.threads.values()), default=0)
    out.conversation(session.id, ended_ns, session.forked)
    if main := session.threads.get(MAIN):
        top = Agent(MAIN, name="claude-code", end=main.last, project=main.cwd, prompt=main.prompt)
        top.title = session.title
        out.agent(main.first, top)
    for child in children_of(session):
        out.agent(child.start, _agent(child))
    for id, reply in session.replies.items():
        _calls(id, reply, out)
    if out.wants("tools"):
        for id, use in session.uses.items():
            out.tool(use.place, _tool(session, id, out.wants("content")))


def _agent(child: Child) -> Agent:
    return Agent(
        child.key,
        child.parent,
        child.name,
        child=True,
        end=child.end,
        outcome=child.outcome,
        cost_usd=0 if child.only_delegates else None,
        description=child.description,
        prompt=child.prompt,
        copy_key=child.spawn_id,
        secondary=not (child.has_file or child.only_delegates),
    )


def _calls(id: str, reply: Reply, out: Sink) -> None:
    # Fast mode has prices of its own, so it must not pass for the plain model.
    fast = "-fast" if reply.usage.get("speed") == "fast" else ""
    parts = [(id, reply.model and reply.model + fast, reply.usage)]
    steps = reply.usage.get("iterations")
    for index, step in enumerate(steps if isinstance(steps, list) else ()):
        if isinstance(step, dict) and step.get("type") == "advisor_message":
            parts.append((f"{id}:advisor:{index}", step.get("model"), step))
    thread = reply.place.thread
    for key, model, usage in parts:
        call = Call(key, thread, model, _usage(usage), key, secondary=thread != MAIN)
        call.finish_reason, call.incomplete = reply.stop_reason, not reply.stop_reason
        out.call(reply.place, call)


def _tool(session: Session, id: str, with_content: bool) -> ToolUse:
    use, result = session.uses[id], session.results.get(id)
    thread = use.place.thread
    told = ToolUse(id, thread, use.name, id, copy_key=id, secondary=thread != MAIN)
    if with_content:
        told.arguments = json.dumps(use.input, ensure_ascii=False)
    if result:
        denial = None if result.denial in STOPS else result.denial
        told.end, told.executed, told.failed = (
            result.place,
            not denial,
            result.failed and not denial,
        )
        if denial:
            told.code = denial.replace("-", "_")
            told.reason = f"Claude Code denied the call ({denial})."
        if with_content:
            told.result = result.text if isinstance(result.text, str) else json.dumps(result.text)
    return told


def _usage(usage: dict[str, Any]) -> Usage:
    """Anthropic counts the cache apart from the input; we count it within."""
    if usage.get("input_tokens") is None:
        return Usage(provider="anthropic")
    split = usage.get("cache_creation")
    split = split if isinstance(split, dict) else {}
    short, long = (split.get(f"ephemeral_{life}_input_tokens") or 0 for life in ("5m", "1h"))
    fresh, reads = usage["input_tokens"], usage.get("cache_read_input_tokens") or 0
    writes = usage.get("cache_creation_input_tokens") or 0
    for part in (fresh, reads, writes, short, long):
        if type(part) not in (int, float) or part < 0:
            return Usage(part, provider="anthropic")  # The Sink names the fault.
    writes = writes or short + long
    counts = fresh + reads + writes, usage.get("output_tokens"), reads, writes, min(long, writes)
    return Usage(*counts, provider="anthropic")
