"""Streams written record by record, so that a test can break any promise on purpose."""

import hashlib
import json
from datetime import UTC, datetime
from itertools import count

from shp_trace.core.writer import timestamp

GRANTS = ["delegate", "model:test-model", "reach:files", "tool:read_file"]
GUARDS = ["policy:Read(/srv/**)"]
LIMITS = {
    "maxTotalUSD": 1,
    "maxChildUSD": 0.25,
    "maxTotalIterations": 50,
    "maxChildIterations": 10,
    "maxDepth": 2,
    "maxFanOut": 4,
    "maxConcurrency": 2,
    "maxDurationSec": 300,
}
_ids = count(1)


def new_id(digits=16):
    return hashlib.sha256(str(next(_ids)).encode()).hexdigest()[:digits]


class Stream:
    """Its clock moves on by a second for each record."""

    def __init__(self, start="2026-03-10T12:00:00"):
        self.records = []
        self.at(start)

    def at(self, time):
        self.now = int(datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp()) * 10**9
        return self

    def add(self, type, ids, data):
        listed = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in data.items()}
        envelope = {"schemaVersion": 1, "sequence": len(self.records) + 1, "type": type}
        self.records.append({**envelope, "timestamp": timestamp(self.now), **ids, "data": listed})
        self.now += 10**9
        return self.records[-1]

    def tree(self, name="tree", **data):
        run = new_id(32)
        ids = {"traceId": new_id(32), "spanId": new_id(), "parentSpanId": ""}
        tree = Agent(self, ids | {"runId": run, "treeId": run}, name, None)
        tree.start = self.add(
            "tree.start",
            tree.ids,
            {"agent": name, **LIMITS, "grants": GRANTS, "guards": GUARDS} | data,
        )
        return tree

    def turn(self):
        """Begin a turn outside any ledger, as ShellPilot does."""
        ids = {"traceId": new_id(32), "spanId": new_id(), "runId": new_id(32), "treeId": None}
        self.add("turn.start", ids, {"model": "test-model"})
        return Agent(self, ids, None, None)

    def lines(self):
        prev, lines = "", []
        for record in self.records:
            lines.append(json.dumps({**record, "prev": prev}, ensure_ascii=False))
            prev = hashlib.sha256(lines[-1].encode()).hexdigest()
        return lines

    def write(self, path):
        return write_lines(path, self.lines())


class Agent:
    def __init__(self, stream, ids, name, parent):
        self.stream, self.ids, self.name, self.parent = stream, ids, name, parent
        self.depth = parent.depth + 1 if parent else 0
        self.root = parent.root if parent else self
        self.nano = self.calls = 0

    def _under(self):
        kept = {name: self.ids[name] for name in ("traceId", "runId", "treeId")}
        return kept | {"spanId": new_id(), "parentSpanId": self.ids["spanId"]}

    def child(self, name="child", started=True, **data):
        ids = self._under() | {"runId": new_id(32), "parentRunId": self.ids["runId"]}
        child = Agent(self.stream, ids, name, self)
        usual = {"agent": name, "depth": child.depth, "grants": GRANTS[1:], "guards": GUARDS}
        usual |= {"definitionPath": f"/agents/{name}.md", "definitionHash": "a" * 64}
        usual |= {"allowanceUSD": 0.25, "allowanceIterations": 10}
        child.start = started and self.stream.add("subagent.start", ids, usual | data)
        return child

    def refuse(self, name="child", code="depth", **data):
        usual = {"outcome": "refused", "code": code, "reason": "No.", "refused": True}
        return self.child(name, started=False).end(**usual | data)

    def call(self, usd=0.002, answered=True, **data):
        """By default $0.002, which is the price of its tokens in the tests' price file."""
        self.calls += 1
        ids, asked = (
            self._under(),
            {"iteration": self.calls, "model": data.get("model", "test-model")},
        )
        self.stream.add("model.request", ids, asked | {"heldUSD": 0.05})
        if answered:
            used = {"promptTokens": 1000, "completionTokens": 100, "costUSD": usd}
            self.usage = self.stream.add("usage", ids, asked | used | data)
            for each in {self, self.root}:
                each.nano += round(usd * 10**9) if isinstance(usd, int | float) else 0
        return self

    def tool(self, name="read_file", executed=True, **data):
        ids = self._under()
        usual = {"tool": name, "access": "read", "resource": "/srv/a", "policy": "allowed"}
        self.stream.add("tool.call", ids, usual | data)
        self.stream.add("tool.result", ids, {"tool": name, "executed": executed})
        return self

    def end(self, **data):
        kind, money = ("subagent.final", "costUSD") if self.parent else ("tree.final", "totalUSD")
        usual = {"agent": self.name, "outcome": "completed", money: self.nano / 10**9}
        self.final = self.stream.add(kind, self.ids, usual | data)
        return self


def one_call(stream, usd=0.002, agent="child", tree=None, **usage):
    """Add a whole tree in which one child makes one call."""
    root = stream.tree(**tree or {})
    root.child(agent).call(usd, **usage).end()
    root.end()
    return stream


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def write_json_lines(path, values):
    return write_lines(path, map(json.dumps, values))
