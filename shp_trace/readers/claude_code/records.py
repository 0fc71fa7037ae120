"""Tells a Sink of one conversation's agents, model calls and tool calls."""

import json

from shp_trace.readers.claude_code.children import Child, children_of
from shp_trace.readers.claude_code.compactions import compaction_doubts
from shp_trace.readers.claude_code.denials import STOPS
from shp_trace.readers.claude_code.grants import grants_by_thread
from shp_trace.readers.claude_code.lines import MAIN
from shp_trace.readers.claude_code.session import Session
from shp_trace.readers.claude_code.stated import Placed, reconcile
from shp_trace.readers.protocol import Agent, Sink, ToolUse


def tell(session: Session, out: Sink) -> None:
    ended_ns = max((thread.last.time_ns or 0 for thread in session.threads.values()), default=0)
    out.conversation(session.id, ended_ns, session.forked)
    calls = list(session.replies.calls(out))
    doubt = reconcile(session.costs, calls) if session.costs else None
    compacted = compaction_doubts(session, calls)
    described = out.wants("descriptions")
    grants = grants_by_thread(session) if described else {}
    if main := session.threads.get(MAIN):
        top = Agent(MAIN, name="claude-code", end=main.last, project=main.cwd, prompt=main.prompt)
        top.title, top.doubt = session.title if described else None, doubt or compacted.get(MAIN)
        top.folder, top.grants = main.cwd, grants.get(MAIN)
        out.agent(main.first, top)
    children = list(children_of(session))
    idle = _stopped_before_work(session, children, calls)
    for child in children:
        agent, thread = _agent(child, child.key in idle), session.threads.get(child.key)
        agent.folder, agent.grants = thread.cwd if thread else None, grants.get(child.key)
        agent.doubt = compacted.get(child.key)
        out.agent(child.start, agent)
    for place, call in (*calls, *session.replies.refusals()):
        out.call(place, call)
    if out.wants("tools"):
        for id, use in session.uses.items():
            out.tool(use.place, _tool(session, id, out.wants("content")))


def _stopped_before_work(session: Session, children: list[Child], calls: list[Placed]) -> set[str]:
    stopped = {c.key for c in children if c.has_file and c.outcome in ("cancelled", "failed")}
    if stopped:
        stopped -= {call.agent for _, call in calls}
        stopped -= {use.place.thread for use in session.uses.values()}
    return stopped


def _agent(child: Child, idle: bool) -> Agent:
    refused = child.outcome == "refused"
    return Agent(
        child.key,
        child.parent,
        child.name,
        child=True,
        end=child.end,
        outcome=child.outcome,
        code="turned_down" if refused else None,
        reason="Claude Code did not start this child." if refused else None,
        cost_usd=0 if child.only_delegates or idle else None,
        description=child.description,
        prompt=child.prompt,
        copy_key=child.spawn_id,
        secondary=not (child.has_file or child.only_delegates),
    )


def _tool(session: Session, id: str, with_content: bool) -> ToolUse:
    use, result = session.uses[id], session.results.get(id)
    thread = use.place.thread
    told = ToolUse(id, thread, use.name, use.id, copy_key=use.id, secondary=thread != MAIN)
    told.alike, told.accesses = use.alike, use.accesses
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
