"""A writer for each reader's format. A new reader joins the test of all roads with one more.

A writer gets a seeded `random.Random`, some calls in order of time, and an empty folder, in which
it logs those calls as one conversation. It may add whatever does not change their tokens: agents,
tools, repeats. Its `.jsonl` files will be fed in as they grow, and its others whole.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tests.support import traces
from tests.support.agent_logs import START, Chat, Printed, Rollout, Sessions, tool_part
from tests.support.streams import Stream, write_json_lines
from tests.support.transcripts import Thread, spawn, use

PRICES = "[test-model]\ninput = 1\noutput = 10\n"


@dataclass(frozen=True)
class Call:
    """A call to `test-model`. Another writer may be given it too, with a time a little apart."""

    id: str
    time: datetime
    input_tokens: int
    output_tokens: int

    @property
    def micro_usd(self):
        return self.input_tokens + 10 * self.output_tokens

    @property
    def time_ns(self):
        return int(self.time.timestamp()) * 10**9


WRITERS = {}
"""Each writer, and the format of the reader that it is for."""
WITHOUT_IDS = set()
"""The writers whose format has no response id. No other is given their calls."""


def writes(format, *, ids=True):
    def register(writer):
        WRITERS[writer] = format
        if not ids:
            WITHOUT_IDS.add(writer)
        return writer

    return register


def hex_id(rng, digits):
    return f"{rng.getrandbits(4 * digits):0{digits}x}"


def _just_before(stream, call):
    stream.now = call.time_ns - 10**9
    return {"promptTokens": call.input_tokens, "completionTokens": call.output_tokens}


@writes("stream")
def dispatcher(rng, calls, folder):
    stream = Stream()
    stream.now = calls[0].time_ns - 60 * 10**9
    open_agents = [stream.tree()]
    open_agents.append(open_agents[0].child())
    for call in calls:
        agent = open_agents[-1]
        agent.call(call.micro_usd / 10**6, responseId=call.id, **_just_before(stream, call))
        if rng.random() < 0.5:
            agent.tool()
        if len(open_agents) < 3 and call is not calls[-1] and rng.random() < 0.5:
            open_agents.append(agent.child("helper"))
    for agent in reversed(open_agents):
        agent.end()
    stream.write(folder / "events.jsonl")


@writes("stream", ids=False)
def shellpilot(rng, calls, folder):
    stream = Stream()
    stream.now = calls[0].time_ns - 60 * 10**9
    turn = {"traceId": hex_id(rng, 32), "spanId": hex_id(rng, 16), "runId": hex_id(rng, 32)}
    stream.add("turn.start", turn, {"model": "test-model"})
    for nth, call in enumerate(calls, 1):
        ids = turn | {"spanId": hex_id(rng, 16), "parentSpanId": turn["spanId"]}
        asked, used = {"iteration": nth, "model": "test-model"}, _just_before(stream, call)
        stream.add("model.request", ids, asked)
        stream.add("usage", ids, asked | used)
    stream.now = calls[-1].time_ns
    stated = {"costUSD": sum(call.micro_usd for call in calls) / 10**6}
    stream.add("final", turn, {"iterations": len(calls), **(stated if rng.random() < 0.5 else {})})
    write_json_lines(folder / "events.jsonl", stream.records)


@writes("claude-code")
def claude_code(rng, calls, folder):
    session = hex_id(rng, 32)
    main, child = Thread(session=session), Thread(hex_id(rng, 8), session)
    last = len(calls) - 1
    spawned = f"toolu_{hex_id(rng, 24)}" if last > 1 and rng.random() < 0.5 else None
    for nth, call in enumerate(calls):
        thread = child if spawned and 0 < nth < last else main
        if spawned and nth == last:
            main.gets(spawned, toolUseResult={"status": "completed", "agentId": child.agent})
        said = {"model": "test-model", "input_tokens": call.input_tokens}
        if rng.random() < 0.5:  # A reply is logged once for each block, and its count grows.
            thread.says(call.id, output=1, stop=None, **said)
        tool = f"toolu_{hex_id(rng, 24)}"
        block = spawn(spawned, "Explore") if spawned and not nth else use(tool)
        thread.says(call.id, block, output=call.output_tokens, **said)
        if block["id"] == tool:
            thread.gets(tool)
        for line in thread.lines:
            if not line.setdefault("dated", False):
                line |= {"timestamp": call.time.astimezone(UTC).isoformat(), "dated": True}
    path = main.write(folder)
    if spawned:
        child.write(folder, toolUseId=spawned)
    elif rng.random() < 0.7:  # A resumed conversation begins with a copy of the first.
        other = hex_id(rng, 32)
        resumed = folder.with_name(f"{folder.name}-resumed") / f"{other}.jsonl"
        lines = map(json.loads, path.read_text().splitlines())
        write_json_lines(resumed, [line | {"sessionId": other} for line in lines])


def _at(log, call):
    """Set a log's clock so that its next line is at the time of this call."""
    log.now = call.time - timedelta(seconds=1)
    return log


def _minute(call):
    return (call.time - START).total_seconds() / 60 - 1


def _rollouts(rng, calls, folder, records):
    def begun(call, **kin):
        return Rollout(_minute(call), records=records, tail=rng.getrandbits(48), **kin).turn()

    threads = [begun(calls[0])]
    for call in calls:
        if call is calls[-1] and rng.random() < 0.7:  # It begins with a replay of the first.
            threads.append(begun(call, fork=threads[0]))
        elif call is calls[1] and rng.random() < 0.5:
            threads.append(begun(call, parent=threads[0]))
            threads[0].spawn(threads[1])
        _at(threads[-1], call).call(call.input_tokens, call.output_tokens, call.id)
        threads[-1].tool("shell", {"command": ["ls"]}, "Exit code: 0")
    for thread in threads:
        thread.end().write(folder)


@writes("codex")
def codex(rng, calls, folder):
    _rollouts(rng, calls, folder, records=True)


@writes("codex", ids=False)
def codex_running_totals(rng, calls, folder):
    _rollouts(rng, calls, folder, records=False)


@writes("gemini", ids=False)
def gemini(rng, calls, folder):
    main = Chat(hex_id(rng, 32), _minute(calls[0]))
    child = Chat(hex_id(rng, 32), _minute(calls[1]), main)
    for call in calls:
        chat = _at(child if call is calls[1] else main, call)
        chat.call(call.input_tokens, call.output_tokens)
        if call is calls[0]:
            chat.spawn(child)
        elif rng.random() < 0.5 and chat is main:  # A child that completed ends with its answer.
            chat.tool("read_file", {"file_path": "a.txt"}, {"output": "Text."})
    main.write(folder)
    child.write(folder)


@writes("opencode", ids=False)
def opencode(rng, calls, folder):
    db = Sessions(folder / "opencode.db")
    db.now = calls[0].time_ns // 10**6 - 60_000
    session = top = db.session(f"ses_{hex_id(rng, 24)}")
    for call in calls:
        db.now = call.time_ns // 10**6 - 2500
        if call is calls[-1]:
            session = db.fork(f"ses_{hex_id(rng, 24)}", top)
        elif call is calls[1]:
            session = db.session(f"ses_{hex_id(rng, 24)}", top, "Look (@explore subagent)")
        db.now = call.time_ns // 10**6 - 1500
        db.call(session, call.input_tokens, call.output_tokens, tool_part("glob", {}))
    db.close()


@writes("claude-print")
def claude_print(rng, calls, folder):
    printed = Printed(hex_id(rng, 32), _minute(calls[0]))
    sent = got = 0
    for call in calls:  # A turn for each, since calls of one turn have their output only as a sum.
        sent, got = sent + call.input_tokens, got + call.output_tokens
        _at(printed, call).says(call.id, call.input_tokens)
        printed.result((call.input_tokens, call.output_tokens), (sent, got))
    printed.write(folder)


@writes("otlp")
def gen_ai_spans(rng, calls, folder):
    chats = []
    for call in calls:
        used = dict(zip(traces.USAGE, (call.input_tokens, call.output_tokens), strict=True))
        chats.append(traces.span(traces.MODEL | used | {"gen_ai.response.id": call.id}))
    sums = [sum(c.input_tokens for c in calls), sum(c.output_tokens for c in calls)]
    stated = dict(zip(traces.USAGE, sums, strict=True)) if rng.random() < 0.5 else {}
    root, *spans = traces.span(traces.agent("planner") | stated, *chats)
    times = [(call.time_ns - 10**9, call.time_ns) for call in calls]
    times.append((times[0][0], times[-1][1]))
    trace = hex_id(rng, 32)
    for span, (start, end) in zip([*spans, root], times, strict=True):
        span |= {"traceId": trace, "startTimeUnixNano": str(start), "endTimeUnixNano": str(end)}
    # An SDK sends a span when it ends, and a collector may put it in any file.
    cut = rng.randrange(len(spans) + 1)
    write_json_lines(folder / "1.jsonl", [traces.request([each]) for each in spans[:cut]])
    write_json_lines(folder / "2.jsonl", [traces.request([each]) for each in [*spans[cut:], root]])
    if not cut:
        (folder / "1.jsonl").unlink()
