"""Streams with a known number of spans, shaped like the dispatcher's."""

import json
import random

from shp_trace.core.writer import timestamp

START_NS = 1_780_000_000 * 10**9
SPANS_PER_TREE = 25
USD_PER_CALL = 0.00125
CALLS_PER_TREE = 12


def tree_records(number):
    """One tree of three children, each with four model calls and three tool calls."""
    rng = random.Random(number)
    trace, tree = f"{rng.getrandbits(128):032x}", f"{rng.getrandbits(128):032x}"
    records = []

    def span(parent, run, **more):
        ids = {"traceId": trace, "spanId": f"{rng.getrandbits(64):016x}", "parentSpanId": parent}

        def write(type, **data):
            time = timestamp(START_NS + number * 10**9 + len(records) * 10**6)
            envelope = {"schemaVersion": 1, "sequence": len(records) + 1, "timestamp": time}
            envelope |= {"type": type, **ids, "runId": run, "treeId": tree, **more}
            records.append({**envelope, "data": data})

        return ids["spanId"], write

    root, write_tree = span("", tree)
    write_tree("tree.start", agent="nightly", maxTotalUSD=1, grants='["tool:*"]', guards="[]")
    for agent in ("scout", "editor", "checker"):
        run = f"{rng.getrandbits(128):032x}"
        child, write_child = span(root, run, parentRunId=tree)
        capability = {"grants": '["tool:read_file"]', "guards": "[]"}
        write_child("subagent.start", agent=agent, depth=1, allowanceUSD=0.25, **capability)
        for iteration in range(1, 5):
            _model_call(span(child, run)[1], iteration, rng)
            if iteration < 4:
                _tool_call(span(child, run)[1], iteration, rng)
        done = {"outcome": "completed", "refused": False, "iterations": 4, "toolCallCount": 3}
        write_child("subagent.final", agent=agent, depth=1, costUSD=4 * USD_PER_CALL, **done)
    write_tree("tree.final", outcome="completed", totalUSD=0.015, dispatches=3)
    return records


def _model_call(write, iteration, rng):
    call = {"iteration": iteration, "attempt": 1, "model": "demo-small", "provider": "openai"}
    write("model.request", **call, endpoint="https://models.test/v1", heldUSD=0.02)
    tokens = {"promptTokens": rng.randrange(9000), "completionTokens": rng.randrange(900)}
    response = {"responseId": f"r-{rng.getrandbits(64):x}", "finishReason": "stop"}
    write("usage", **call, **tokens, **response, cachedTokens=0, costUSD=USD_PER_CALL)


def _tool_call(write, iteration, rng):
    call = {"iteration": iteration, "tool": "read_file", "callId": f"c-{rng.getrandbits(64):x}"}
    write("tool.call", **call, access="read", resource="/notes/a.md", policy="allowed")
    write("tool.result", **call, executed=True, failed=False, length=rng.randrange(5000))


def write_records(path, records):
    with path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    return path


def write_trees(path, trees):
    return write_records(path, (r for number in range(trees) for r in tree_records(number)))


def encoded(encoding, ids, span):
    body = encoding.body(span)
    return encoding.head(ids, span.start_ns, span.end_ns, len(body)) + body
