"""Logs in the shapes that Codex, Gemini CLI, OpenCode and `claude -p` write, for `test-model`."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from tests.support.streams import write_json_lines

PRICES = "[test-model]\ninput = 1\noutput = 10\ncache_read = 0.1\ncache_write = 2\n"
START = datetime(2026, 5, 1, tzinfo=UTC)


class Clocked:
    def __init__(self, minute=0):
        self.now, self.lines = START + timedelta(minutes=minute), []

    def tick(self):
        self.now += timedelta(seconds=1)
        return self.now.isoformat()


def uuid7(time, tail=0):
    ms = f"{int(time.timestamp() * 1000):012x}"
    return f"{ms[:8]}-{ms[8:]}-7000-8000-{tail:012x}"


class Rollout(Clocked):
    """With `records` it logs calls as Codex has since 0.154, and else as running totals alone."""

    def __init__(self, minute=0, *, parent=None, fork=None, records=False, tail=0, **header):
        super().__init__(minute)
        self.id, self.records, self.total = uuid7(self.now, tail), records, (0, 0)
        header = {"id": self.id, "cwd": "/srv/app", "model_provider": "openai"} | header
        if parent:
            header["source"] = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}
        self.add("session_meta", **header, **({"forked_from_id": fork.id} if fork else {}))
        if fork:
            self.lines += [line | {"timestamp": self.now.isoformat()} for line in fork.lines]
            self.total = fork.total

    def add(self, kind, /, **payload):
        self.lines.append({"timestamp": self.tick(), "type": kind, "payload": payload})
        return self

    def event(self, type, **payload):
        return self.add("event_msg", type=type, **payload)

    def turn(self, sandbox="workspace-write", ids=True, **context):
        turn = {"turn_id": uuid7(self.now, int(self.id[-12:], 16))} if ids else {}
        policy = {"sandbox_policy": {"type": sandbox}}
        self.event("task_started", **turn)
        return self.add("turn_context", **turn, **policy, **{"model": "test-model"} | context)

    def call(self, sent, got, id=None, **more):
        self.total = self.total[0] + sent, self.total[1] + got
        last = _codex_usage(sent, got) | more
        if self.records:
            id = id or f"resp_{self.id}_{len(self.lines)}"
            said = {"thread_id": self.id, "response_id": id, "usage": last}
            self.add("token_usage_record", **said, thread_token_usage=_codex_usage(*self.total))
        return self.count(last)

    def count(self, last):
        info = {"total_token_usage": _codex_usage(*self.total), "last_token_usage": last}
        return self.event("token_count", info=info)

    def tool(self, name, arguments, output, *items):
        id = f"call_{self.id}_{len(self.lines)}"
        if isinstance(arguments, str):
            asked = {"type": "custom_tool_call", "input": arguments}
        else:
            asked = {"type": "function_call", "arguments": json.dumps(arguments)}
        self.add("response_item", **asked, name=name, call_id=id)
        for item in items:
            self.event("item_completed", item=item)
        return self.add("response_item", type=f"{asked['type']}_output", call_id=id, output=output)

    def spawn(self, child):
        return self.tool("spawn_agent", {"message": "Go."}, json.dumps({"agent_id": child.id}))

    def end(self, **payload):
        return self.event("task_complete", **payload)

    def write(self, home, folder="sessions"):
        path = home / folder / f"rollout-{self.id}.jsonl"
        write_json_lines(path, self.lines)
        return path


def _codex_usage(sent, got):
    return {"input_tokens": sent, "output_tokens": got, "total_tokens": sent + got}


class Chat(Clocked):
    def __init__(self, id, minute=0, parent=None, prompt="Go."):
        super().__init__(minute)
        self.id, self.parent = id, parent
        kind = "subagent" if parent else "main"
        self.lines = [
            {"sessionId": id, "projectHash": "ab", "startTime": self.tick(), "kind": kind}
        ]
        self.add("user", content=[{"text": prompt}])

    def add(self, type, **fields):
        id = f"{self.id}-message-number-{len(self.lines):08}"
        self.lines.append({"id": id, "timestamp": self.tick(), "type": type} | fields)
        return self

    def call(self, sent, got, **more):
        tokens = {"input": sent, "output": got, "total": sent + got + more.get("thoughts", 0)}
        return self.add("gemini", content="Working.", model="test-model", tokens=tokens | more)

    def tool(self, name, args, response=None, **more):
        """Log the latest reply again for each state of its tool call."""
        reply, asked = self.lines[-1], {"id": f"call-{len(self.lines)}", "name": name, "args": args}
        self.lines.append(reply | {"toolCalls": [asked | {"status": "scheduled"}]})
        if response:
            result = [{"functionResponse": {"id": asked["id"], "response": response}}]
            ended = {"status": "error" if "error" in response else "success", "result": result}
            self.lines.append(reply | {"toolCalls": [asked | ended | more]})
        return self

    def spawn(self, child, name="reviewer", said="finished.\nTermination Reason: GOAL"):
        args, response = {"agent_name": name, "prompt": "Go."}, {"output": f"Subagent 'x' {said}"}
        return self.tool("invoke_agent", args, response, agentId=child.id)

    def write(self, home):
        name = f"{self.parent.id}/{self.id}" if self.parent else f"session-{self.id}"
        path = home / "tmp" / "app" / "chats" / f"{name}.jsonl"
        write_json_lines(path, self.lines)
        (home / "tmp" / "app" / ".project_root").write_text("/srv/app")
        return path


class Sessions:
    """OpenCode's database, open for writing as it is while OpenCode runs."""

    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.now, self._rows = path, int(START.timestamp() * 1000), 0
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.executescript(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
            CREATE TABLE session (id, parent_id, title, directory, time_created, tokens_input);
            CREATE TABLE message (id, session_id, time_created, data);
            CREATE TABLE part (id, message_id, data);
            CREATE TABLE credential (value);"""
        )

    def _insert(self, table, *values):
        self.db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(values))})", values)

    def _id(self):
        self._rows += 1
        return f"row_{self._rows:06}"

    def session(self, id, parent=None, title="Tidy up", stated_input=0):
        self.now += 1000
        self._insert("session", id, parent, title, "/srv/app", self.now, stated_input)
        return id

    def call(self, session, sent, got, *parts, tokens=None, **more):
        self.now += 1000
        counts = {"input": sent, "output": got, "reasoning": 0, "cache": {"read": 0, "write": 0}}
        message = {"role": "assistant", "modelID": "test-model", "providerID": "anthropic"}
        message |= {"tokens": counts | (tokens or {}), "cost": 0, "finish": "stop"}
        message |= {"time": {"created": self.now, "completed": self.now + 500}} | more
        self._message(session, message, parts)

    def _message(self, session, message, parts):
        id = self._id()
        self._insert("message", id, session, message["time"]["created"], json.dumps(message))
        for part in parts:
            self._insert("part", self._id(), id, json.dumps(part))

    def fork(self, id, original):
        self.session(id)
        query = "SELECT id, data FROM message WHERE session_id = ?"
        for message, data in self.db.execute(query, [original]).fetchall():
            parts = self.db.execute("SELECT data FROM part WHERE message_id = ?", [message])
            self._message(id, json.loads(data), [json.loads(part) for (part,) in parts.fetchall()])
        return id

    def close(self):
        with closing(self.db):
            return self.path


def tool_part(tool, given, **state):
    state = {"status": "error" if "error" in state else "completed", "input": given} | state
    return {"type": "tool", "tool": tool, "callID": f"call_{tool}", "state": state}


class Printed(Clocked):
    def __init__(self, session="aaaaaaaa-0000-4000-8000-00000000000a", minute=0):
        super().__init__(minute)
        self.session = session
        self.add("system", subtype="init", cwd="/srv/app")

    def add(self, type, **fields):
        ids = {"session_id": self.session, "uuid": f"{self.session}-{len(self.lines)}"}
        self.lines.append({"type": type, "timestamp": self.tick()} | ids | fields)
        return self

    def says(self, id, sent, *blocks, under=None, got=1, **more):
        usage = {"input_tokens": sent, "output_tokens": got}
        message = {"id": id, "model": "test-model", "content": blocks, "usage": usage}
        return self.add("assistant", message=message, parent_tool_use_id=under, **more)

    def gets(self, id, text="Done.", under=None, failed=False, **more):
        block = {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": failed}
        return self.add("user", message={"content": [block]}, parent_tool_use_id=under, **more)

    def result(self, own, whole=None, **more):
        sent, got = whole or own
        usd = (sent + 10 * got) / 10**6
        used = {"test-model": {"inputTokens": sent, "outputTokens": got, "costUSD": usd}}
        usage = {"input_tokens": own[0], "output_tokens": own[1]}
        return self.add("result", usage=usage, total_cost_usd=usd, modelUsage=used, **more)

    def write(self, folder, name="out.jsonl"):
        write_json_lines(folder / name, self.lines)
        return folder / name
