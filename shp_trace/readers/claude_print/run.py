"""What a conversation printed. Its agents and calls have the keys that its transcript gives."""

import json
from dataclasses import dataclass, field

from shp_trace.core.accesses import accesses_of
from shp_trace.core.usage import TURNED_AWAY, BadUsage, Usage, anthropic_usage
from shp_trace.readers.claude_code.denials import STOPS, denial_in, text_of, was_turned_down
from shp_trace.readers.claude_code.lines import MAIN, Block
from shp_trace.readers.claude_print.bill import Bill, main_thread
from shp_trace.readers.claude_print.lines import Line, Message
from shp_trace.readers.decoding import text_at, value_at, value_of
from shp_trace.readers.protocol import Agent, Call, Doubt, Place, Sink, ToolUse
from shp_trace.readers.refusals import deny, refused_call

Process = list[tuple[Line, Place]]

_SPAWNS = ("Task", "Agent")
_OUTCOMES = {"completed": "completed", "failed": "failed", "stopped": "cancelled"}
_DENIED_BY = {"rule": "permission_rule", "subcommandResults": "permission_rule", "hook": "hook"}
_BROKEN_OFF = Doubt(
    "broken_off",
    "at_least",
    "A call of Claude Code's failed after the model may have begun, and what it prints leaves out "
    "some or all of that call. Ask the provider's bill.",
)


@dataclass
class _Turn:
    """What was printed since an `init` or a result, and waits for a result."""

    calls: list[Call] = field(default_factory=list)
    at_work: dict[str, None] = field(default_factory=dict)
    compacted: bool = False

    @property
    def own_input(self) -> int:
        return sum(call.usage.input_tokens or 0 for call in self.calls if call.agent == MAIN)


class Run:
    """Until the end, a child goes by the id of the tool call that spawned it."""

    def __init__(self, first: Place, out: Sink) -> None:
        self._out, self._bill = out, Bill()
        self._agents = {MAIN: (first, Agent(MAIN, name="claude-code"))}
        self._agent_ids: dict[str, str] = {}
        self._calls: dict[str, tuple[Place, Call]] = {}
        self._tools: dict[str, tuple[Place, ToolUse]] = {}
        self._turns = [_Turn()]

    def add_process(self, lines: Process) -> None:
        # A file that begins within a turn is the rest of the one before.
        if lines[0][0].type in ("system", "result"):
            self._bill.begin_process()
            self._abandon(len(self._turns))
        for line, at in lines:
            self._add(line, at)

    def _abandon(self, turns: int) -> None:
        """Leave the calls of a process that was killed as they were printed."""
        self._bill.follows_killed |= any(turn.calls for turn in self._turns[:turns])
        self._turns = self._turns[turns:] or [_Turn()]

    def _add(self, line: Line, at: Place) -> None:
        top, thread = self._agents[MAIN][1], line.parent_tool_use_id or MAIN
        if thread != MAIN:
            self._child(thread, MAIN, at, line.agent_id)
        if line.type == "result":
            self._add_result(line, at)
        elif line.type == "system":
            top.project = top.folder = top.project or line.cwd
            self._add_notice(line, at)
        elif isinstance(message := line.message, Message):
            if line.type == "assistant":
                top.end = None
                self._add_reply(line, message, thread, at)
            for block in message.content if isinstance(message.content, list) else ():
                if isinstance(block, Block) and block.type == "tool_use" and block.id:
                    self._add_use(block.id, block, thread, at)
                elif isinstance(block, Block) and block.tool_use_id in self._tools:
                    self._add_outcome(line, block, self._tools[block.tool_use_id][1], at)

    def _child(self, spawn: str, parent: str, at: Place, agent_id: str | None = None) -> Agent:
        if agent_id:
            self._agent_ids[spawn] = agent_id
        if spawn not in self._agents:
            self._agents[spawn] = at, Agent(spawn, parent, child=True, copy_key=spawn)
        self._turns[-1].at_work[spawn] = None
        return self._agents[spawn][1]

    def _add_reply(self, line: Line, message: Message, thread: str, at: Place) -> None:
        id = message.id or line.uuid or f"line {at.line}"
        if message.model == "<synthetic>":
            if type(line.api_error_status) is int:
                blocks = message.content if isinstance(message.content, list) else []
                texts = (text_at(value_of(b.text)) for b in blocks if isinstance(b, Block))
                said, code = next(texts, None) or "", text_at(line.api_error_type)
                call = refused_call(id, thread, None, line.api_error_status, said, code)
                call.response_id, self._calls[id] = id, (at, call)
            return
        try:
            usage = anthropic_usage(message.usage or {}, "anthropic").usage
        except BadUsage as fault:
            self._out.problem(at, "bad_usage", str(fault))
            usage = Usage(provider="anthropic")
        key, known = id, self._calls.get(id)
        if known and known[1].usage.input_tokens != usage.input_tokens:  # A relay's one id.
            known = self._calls.get(key := f"{id}:{usage.input_tokens}")
        if known is None:
            call = Call(key, thread, message.model, usage, id, line.request_id, incomplete=True)
            self._calls[key] = at, call
            self._turns[-1].calls.append(call)
        elif (usage.output_tokens or 0) > ((call := known[1]).usage.output_tokens or 0):
            call.usage = usage
        call.finish_reason = call.finish_reason or message.stop_reason

    def _add_use(self, id: str, block: Block, thread: str, at: Place) -> None:
        use, given = ToolUse(id, thread, block.name, id, copy_key=id), value_of(block.input)
        self._tools.setdefault(id, (at, use))
        if self._out.wants("accesses"):
            folder = self._agents[MAIN][1].folder
            use.accesses = accesses_of("claude-code", block.name or "", given, folder)
        if self._out.wants("content"):
            use.arguments = json.dumps(given, ensure_ascii=False)
        if block.name in _SPAWNS:
            child = self._child(id, thread, at)
            child.name, child.prompt = text_at(given, "subagent_type"), text_at(given, "prompt")
            child.description = text_at(given, "description")

    def _add_outcome(self, line: Line, block: Block, use: ToolUse, at: Place) -> None:
        text, facts = text_of(value_of(block.content)), line.tool_result_meta
        facts = facts[0] if facts and isinstance(facts, list) else None
        use.end, use.result = at, text
        decided = value_at(facts, "permission_decision", "decision")
        denial = denial_in(text) if block.is_error and decided != "accept" else None
        if denial and denial not in STOPS and not use.code:
            deny(use, denial.replace("-", "_"), "Claude Code")
        elif decided == "reject" and not use.code:
            by = text_at(facts, "permission_decision", "reason_type")
            deny(use, _DENIED_BY.get(by or "", "user_rejected"), "Claude Code")
        elif not use.code:
            use.executed, use.failed = True, bool(block.is_error)
        if use.key not in self._agents:
            return
        child = self._agents[use.key][1]
        if use.code or (block.is_error and was_turned_down(text)):
            del self._agents[use.key]
        elif not child.outcome and not text.startswith("Async agent launched"):
            child.end, child.outcome = at, "failed" if block.is_error else "completed"

    def _add_notice(self, line: Line, at: Place) -> None:
        id = line.tool_use_id
        if line.subtype == "init":
            self._turns.append(_Turn())
        elif line.subtype == "compact_boundary":
            self._turns[-1].compacted = True
        elif line.subtype == "api_retry":
            if type(line.error_status) is not int or line.error_status not in TURNED_AWAY:
                self._agents[MAIN][1].doubt = _BROKEN_OFF
        elif id and line.subtype == "permission_denied":
            spawn = next((s for s, each in self._agent_ids.items() if each == line.agent_id), MAIN)
            code = _DENIED_BY.get(text_at(line.decision_reason_type) or "", "user_rejected")
            deny(self._use(id, spawn, line.tool_name, at), code, "Claude Code")
        elif id and id in self._agents:
            child = self._child(id, MAIN, at, line.task_id)
            if line.subtype == "task_notification":
                child.end, child.outcome = at, _OUTCOMES.get(text_at(line.status) or "")

    def _use(self, id: str, thread: str, tool: str | None, at: Place) -> ToolUse:
        """Find a tool call. Those of a child's children are printed only if they are denied."""
        return self._tools.setdefault(id, (at, ToolUse(id, thread, tool, id, at, copy_key=id)))[1]

    def _add_result(self, line: Line, at: Place) -> None:
        self._agents[MAIN][1].end = at
        self._abandon(self._killed_before(line))
        turns, self._turns = self._turns, [_Turn()]
        printed = [call for turn in turns for call in turn.calls]
        children = {
            spawn: None for turn in turns for spawn in turn.at_work if spawn in self._agents
        }
        compacted = any(turn.compacted for turn in turns)
        for call in self._bill.settle(line, printed, list(children), compacted):
            self._calls[call.key] = at, call
        if self._bill.lacks_a_reply:
            self._agents[MAIN][1].doubt = _BROKEN_OFF
        for denial in line.permission_denials or ():
            use = self._use(denial.tool_use_id or "", MAIN, denial.tool_name, at)
            if not use.code:
                deny(use, "permission_denied", "Claude Code")
            if use.accesses is None and self._out.wants("accesses"):
                given, folder = value_of(denial.tool_input), self._agents[MAIN][1].folder
                use.accesses = accesses_of("claude-code", use.tool or "", given, folder)

    def _killed_before(self, result: Line) -> int:
        """Count the turns before the result's own. A live process would have answered them first.

        An `init` alone shows nothing, since a result may be held back until the next turn is over.
        """
        if result.result_index:
            return 0
        own, inputs = sum((main_thread(result) or ())[:3]), [t.own_input for t in self._turns]
        nth = min(range(len(inputs)), key=lambda n: (abs(inputs[n] - own), not inputs[n], -n))
        # Between two turns of one process, a child may have worked on.
        return nth if result.result_index == 0 or any(inputs[:nth]) else 0

    def tell(self) -> None:
        out, ids = self._out, self._agent_ids
        for at, agent in self._agents.values():
            agent.key, agent.folder = ids.get(agent.key, agent.key), self._agents[MAIN][1].folder
            agent.parent, agent.secondary = ids.get(agent.parent or MAIN, agent.parent), True
            out.agent(at, agent)
        # Of runs that were read apart, only the first one's record of the top agent is asked.
        if self._calls and (doubt := self._agents[MAIN][1].doubt):
            last = next(reversed(self._calls.values()))[1]
            last.doubts = [*last.doubts, doubt]
        for at, call in self._calls.values():
            call.agent = ids.get(call.agent, call.agent)
            out.call(at, call)
        for at, use in self._tools.values():
            use.agent, use.secondary = ids.get(use.agent, use.agent), True
            out.tool(at, use)
