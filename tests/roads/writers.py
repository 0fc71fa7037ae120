"""A writer for each reader's format. A new reader joins the test of all roads with one more.

A writer gets a seeded `random.Random`, some calls in order of time, and an empty folder, in which
it logs those calls as one conversation. It may add whatever does not change their tokens: agents,
tools, repeats. Its `.jsonl` files will be fed in as they grow, and its others whole.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.support import traces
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
