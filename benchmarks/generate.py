"""Writes realistic streams from a seed, in the dispatcher's format.

python -m benchmarks.generate OUT.jsonl EVENTS [SEED]
"""

import hashlib
import json
import random
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from shp_trace.core.writer import timestamp

Record = dict[str, Any]

NEW_YEAR_NS = 1_767_225_600 * 10**9
AGENTS = "reviewer researcher tester planner summariser fixer scout indexer".split()
MODELS = {"claude-sonnet-4-5": (3000, 15000), "claude-haiku-4-5": (1000, 5000)}  # Nano-dollars.
TOOLS = ["glob_files", "grep_files", "list_directory", "read_file"]
GUARDS = json.dumps(["policy:Read(/srv/repo/**)"])


class Trees:
    """A source of honest trees. Each one adds up, and passes the audit."""

    def __init__(self, seed: int, start_ns: int = NEW_YEAR_NS) -> None:
        self.random = random.Random(seed)
        self.now_ns = start_ns

    def tree(self, children: int | None = None, chain: int = 0) -> Iterator[Record]:
        """Give a usual tree, or one with so many `children`, or a `chain` so deep."""
        self.now_ns += self.random.randrange(10**8) * 100
        self.trace, self.tree_id = self._id(32), self._id(32)
        self.nano = self.iterations = self.dispatches = 0
        root = (self._id(16), "", self.tree_id)
        limits = {"maxTotalUSD": 50_000, "maxChildUSD": 1, "maxTotalIterations": 10**6}
        limits |= {"maxChildIterations": 10, "maxDepth": max(2, chain), "maxConcurrency": 2}
        limits |= {"maxFanOut": children or 4, "maxDurationSec": 10**7}
        team = self.random.randrange(12)
        owner = {"project": f"project-{team % 5}", "principal": f"service-{team}"}
        owner["labels"] = json.dumps({"team": f"team-{team}"})
        held = {"grants": _grants(TOOLS), "guards": GUARDS}
        deadline = {"deadline": timestamp(self.now_ns + 10**16)}
        yield self._record(
            "tree.start", root, {"agent": "ci", **limits, **deadline, **held, **owner}
        )
        if chain:
            yield from self._chain(root, chain)
        else:
            for _ in range(children or self.random.randint(1, 4)):
                yield from self._child(root, 1, nests=children is None)
        totals = {"totalUSD": self.nano / 1e9, "unknownUSD": 0, "iterations": self.iterations}
        totals["dispatches"] = self.dispatches
        yield self._record("tree.final", root, {"outcome": "completed", **totals})

    def _chain(self, parent: tuple[str, str, str], depth: int) -> Iterator[Record]:
        finals = []
        for level in range(1, depth + 1):
            *records, final = self._child(parent, level, nests=False, may_refuse=False)
            yield from records
            finals.append(final)
            parent = (final["spanId"], final["parentSpanId"], final["runId"])
        for final in reversed(finals):
            yield final | {"timestamp": self._tick()}

    def _child(
        self, parent: tuple[str, str, str], depth: int, nests: bool, may_refuse: bool = True
    ) -> Iterator[Record]:
        span, link = (self._id(16), parent[0], self._id(32)), {"parentRunId": parent[2]}
        agent, model = self.random.choice(AGENTS), self.random.choice(list(MODELS))
        who = {"agent": agent, "depth": depth, "definitionPath": f"/srv/agents/{agent}.agent.md"}
        who["definitionHash"] = hashlib.sha256(agent.encode()).hexdigest()
        self.dispatches += 1
        if may_refuse and self.random.random() < 0.04:
            refusal = {"outcome": "refused", "code": "tool", "refused": True, "costUSD": 0}
            refusal["reason"] = (
                "The child asked for the tool 'run_command', which its parent lacks."
            )
            yield self._record("subagent.final", span, who | refusal, link)
            return
        start = {"grants": _grants(TOOLS[min(depth, 2) :]), "guards": GUARDS, "model": model}
        limits = {"allowanceUSD": 1, "allowanceIterations": 10, "metered": True}
        yield self._record("subagent.start", span, who | start | limits, link)
        own_nano, steps = 0, self.random.randint(1, 6)
        for step in range(1, steps + 1):
            request, usage, nano = self._call(span, model, step)
            own_nano += nano
            yield from (request, usage)
            if step < steps:
                yield from self._tool(span, step)
        for _ in range(self.random.choice([0, 0, 1, 2]) if nests else 0):
            yield from self._child(span, depth + 1, nests=False)
        self.nano += own_nano
        self.iterations += steps
        end = {"agent": agent, "depth": depth, "outcome": "completed", "refused": False}
        end |= {"costUSD": own_nano / 1e9, "unknownUSD": 0, "iterations": steps}
        yield self._record("subagent.final", span, end | {"toolCallCount": steps - 1}, link)

    def _call(
        self, child: tuple[str, str, str], model: str, step: int
    ) -> tuple[Record, Record, int]:
        span = (self._id(16), child[0], child[2])
        sent, got = self.random.randint(800, 4000) * step, self.random.randint(40, 900)
        nano = sent * MODELS[model][0] + got * MODELS[model][1]
        call = {"iteration": step, "attempt": 1, "model": model, "provider": "anthropic"}
        held = {"messageCount": 2 * step, "maxOutputTokens": 4096, "heldUSD": 0.15}
        usage = {"responseId": f"msg_{self._id(24)}", "finishReason": "stop", "promptTokens": sent}
        usage |= {"completionTokens": got, "cachedTokens": 0, "costUSD": nano / 1e9}
        request = self._record("model.request", span, call | held)
        return request, self._record("usage", span, call | usage), nano

    def _tool(self, child: tuple[str, str, str], step: int) -> Iterator[Record]:
        span, allowed = (self._id(16), child[0], child[2]), self.random.random() > 0.03
        call = {"iteration": step, "tool": "read_file", "callId": f"call_{self._id(12)}"}
        path = f"/srv/repo/src/module_{self.random.randrange(400)}.py"
        verdict = {"policy": "allowed", "rule": "Read(/srv/repo/**)", "resource": path}
        if not allowed:
            verdict = {"policy": "denied", "code": "policy_no_match", "resource": "/srv/other/x"}
            verdict["reason"] = "No Read rule allows this."
        yield self._record("tool.call", span, call | {"access": "read", **verdict})
        yield self._record("tool.result", span, call | {"executed": allowed, "length": 2048})

    def _record(
        self, kind: str, span: tuple[str, str, str], data: Record, link: Record | None = None
    ) -> Record:
        ids = {"traceId": self.trace, "spanId": span[0], "parentSpanId": span[1], "runId": span[2]}
        ids |= {"treeId": self.tree_id, **(link or {})}
        return {"timestamp": self._tick(), "type": kind, **ids, "data": data}

    def _tick(self) -> str:
        self.now_ns += self.random.randrange(1, 10**7) * 100
        return timestamp(self.now_ns)

    def _id(self, digits: int) -> str:
        return f"{self.random.getrandbits(4 * digits):0{digits}x}"


def _grants(tools: list[str]) -> str:
    return json.dumps(["delegate", "model:*", "reach:files", *(f"tool:{name}" for name in tools)])


def write(path: Path, records: Iterable[Record]) -> None:
    """Number and chain records, and write them as one file."""
    prev = ""
    with path.open("wb") as file:
        for sequence, record in enumerate(records, 1):
            whole = {"schemaVersion": 1, "sequence": sequence, **record, "prev": prev}
            line = json.dumps(whole, separators=(",", ":")).encode()
            prev = hashlib.sha256(line).hexdigest()
            file.write(line + b"\n")


def whole_trees(trees: Trees, events: int) -> Iterator[Record]:
    """Give whole trees, until there have been so many events."""
    while events > 0:
        for record in trees.tree():
            events -= 1
            yield record


if __name__ == "__main__":
    seed = int(sys.argv[3]) if len(sys.argv) > 3 else 1
    write(Path(sys.argv[1]), whole_trees(Trees(seed), int(sys.argv[2])))
