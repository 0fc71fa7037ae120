"""Records the tool calls that replies ask for. The program runs them, so none is gated."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dispatcher.hosts.gateway.callers import GEMINI_ANSWER
from dispatcher.models.api import AskedCall, new_call_id
from dispatcher.models.wire import Answer
from dispatcher.recording.recorder import RecordedSpan
from dispatcher.run.state import AgentState
from shp_trace.core.access_fields import access_fields
from shp_trace.core.accesses import accesses_of

_MOST_OPEN = 1000  # For each agent. A program need never send a result back.


class _Open(NamedTuple):
    span: RecordedSpan
    tool: str
    id: str
    has_own_id: bool
    time_ns: int


class ToolCalls:
    """A call is open until a later request of its agent holds its result."""

    def __init__(self) -> None:
        self._open: defaultdict[AgentState, list[_Open]] = defaultdict(list)

    def asked(
        self, agent: AgentState, program: str | None, call: AskedCall, iteration: int, time_ns: int
    ) -> None:
        if program == "gemini" and call.name == GEMINI_ANSWER:
            return
        id, given = call.id or new_call_id(), call.arguments
        touched = accesses_of(program, call.name, given, agent.folder.as_posix())
        data = {"iteration": iteration, "tool": call.name, "callId": id}
        data |= access_fields(touched, agent.author.redaction.redact, include_content=False)
        data["argumentsLength"] = len(given if isinstance(given, str) else json.dumps(given))
        above = agent.span.live.context
        span = RecordedSpan(agent.tree.recorder, agent.author, "tool.call", data, above, time_ns)
        agent.tool_calls += 1
        waiting = self._open[agent]
        waiting.append(_Open(span, call.name, id, bool(call.id), time_ns))
        if len(waiting) > _MOST_OPEN:
            waiting.pop(0).span.end()

    def answered(self, agent: AgentState, answers: Iterable[Answer], time_ns: int) -> None:
        """Whether a tool ran is not said: a denial reads like any other result."""
        waiting = self._open[agent]
        for answer in answers if waiting else ():
            for call in waiting:
                if call.id == answer.call_id if call.has_own_id else call.tool == answer.tool:
                    waiting.remove(call)
                    data = {"tool": call.tool, "callId": call.id, "failed": answer.failed or None}
                    call.span.write("tool.result", data, max(time_ns, call.time_ns))
                    call.span.end()
                    break

    def close(self) -> None:
        for waiting in self._open.values():
            while waiting:
                waiting.pop().span.end()
