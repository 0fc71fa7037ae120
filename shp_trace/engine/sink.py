"""The one Sink: turns what readers find into the events of a stream, as Arrow columns."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import sha256
from itertools import compress, count
from typing import Any

import pyarrow as pa
from msgspec import to_builtins

from shp_trace.core.access_fields import access_fields
from shp_trace.core.identity import conversation_trace_id, derived_id
from shp_trace.core.redaction import SECRET_HINT, secrets_in
from shp_trace.core.resources import path_in
from shp_trace.core.schema import AMOUNTS, COUNTS
from shp_trace.engine import batches
from shp_trace.engine.batches import EVENTS_PER_PART
from shp_trace.engine.titles import as_title
from shp_trace.readers.decoding import BadLine, encode, parse_line, time_ns
from shp_trace.readers.protocol import Agent, Call, Doubt, Part, Place, Source, ToolUse
from shp_trace.readers.stream.records import MAX_COUNT, check_numbers

Data = dict[str, Any]
Emit = Callable[[str, pa.RecordBatch], None]

_BATCH_ROWS, _BATCH_BYTES = 20_000, 4 * 2**20
_PREVIEW_CHARS = 200
_STEP = 10**11  # More than any time in seconds, so that a flag outweighs a time.
_COUNTS, _NUMBERS = frozenset(COUNTS), frozenset((*COUNTS, *AMOUNTS))
_LAYOUTS = {"records": batches.RECORDS, "problems": batches.PROBLEMS}


class _AgentSpans(dict[str, str]):
    def __init__(self, trace: str) -> None:
        self._trace = trace

    def __missing__(self, key: str) -> str:
        span = self[key] = derived_id(f"{self._trace}:agent:{key}")
        return span


class ArrowSink:
    """`emit` gets each batch with its kind: events, lines, records or problems."""

    def __init__(self, wanted: frozenset[Part], emit: Emit) -> None:
        self.wants = wanted.__contains__
        self.passed: Counter[str] = Counter()
        self._emit = emit
        self._hashes, self._content = "hashes" in wanted, "content" in wanted
        self._positions: defaultdict[int, count[int]] = defaultdict(count)
        self._of_parts: dict[tuple[int, int], int] = {}
        self._first_uses: dict[object, str] = {}
        self._heads: list[tuple[Any, ...]] = []
        self._fields: list[Data] = []
        self._rows: dict[str, list[tuple[Any, ...]]] = {kind: [] for kind in _LAYOUTS}
        self._blocks: list[tuple[int, int, bytes]] = []
        self._line_bytes = 0
        self._jobs: list[Callable[[], None]] = []
        self.trace("")

    def conversation(self, id: str, ended_ns: int = 0, forked: bool = False) -> None:
        self._first_uses.clear()
        trace = self._trace = conversation_trace_id(id)
        self._conversation = None if trace == id.replace("-", "").lower() else id
        self._span: Callable[[str], str] = lambda key: derived_id(f"{trace}:{key}")
        self._agent_span: Callable[[str], str] = _AgentSpans(trace).__getitem__
        self._preference: int | None = forked * _STEP + ended_ns // 10**9

    def trace(self, trace_id: str) -> None:
        self._trace, self._preference, self._conversation = trace_id, None, None
        self._span = self._agent_span = str
        self._of_parts.clear()
        self._first_uses.clear()

    def agent(self, at: Place, agent: Agent) -> None:
        span = self._agent_span(agent.key)
        parent = None if agent.parent is None else self._agent_span(agent.parent)
        place = span, parent, agent.copy_key, agent.secondary
        start = {
            "agent": agent.name,
            "conversationId": agent.conversation or (None if agent.parent else self._conversation),
            **(self._described(agent) if self.wants("descriptions") else {}),
        }
        is_span = self._preference is None
        final = {
            "agent": agent.name if agent.child or is_span else None,
            "outcome": agent.outcome,
            "code": agent.code,
            "reason": agent.reason,
            "costUSD": agent.cost_usd,
            "content": agent.answer if self._content else None,
        }
        if agent.outcome == "refused":  # As in our own streams, it has no start.
            self._event(agent.end or at, "subagent.final", self._fit(at, start | final), *place)
            return
        if agent.doubt:
            start |= _doubted([agent.doubt])
        opens, closes = (
            ("subagent.start", "subagent.final") if agent.child else ("turn.start", "final")
        )
        self._event(at, opens, self._fit(at, start), *place)
        if agent.end:
            self._event(agent.end, closes, self._fit(agent.end, final), *place)

    def _described(self, agent: Agent) -> Data:
        title = agent.title or agent.description or None
        return {
            # Redacted before it is cut, since part of a secret would not be known for one.
            "title": title and as_title(_redacted(title)),
            "description": agent.description,
            "project": agent.project,
            "folder": agent.folder and _plain_folder(agent.folder),
            "labels": json.dumps(agent.labels) if agent.labels else None,
            "grants": None if agent.grants is None else json.dumps(sorted(agent.grants)),
            "guards": None if agent.guards is None else json.dumps(sorted(agent.guards)),
            "prompt": agent.prompt if self._content else None,
        }

    def call(self, at: Place, call: Call) -> None:
        data: Data = to_builtins(call.usage)
        for name, value in data.items():
            if name not in _COUNTS:
                data[name] = _redacted_name(str(value))
            elif type(value) is not int or not 0 <= value < MAX_COUNT:
                data = self._fit(at, data)
                break
        if call.model:
            data["model"] = _redacted_name(call.model)
        span, parent = self._span(call.key), self._agent_span(call.agent)
        if call.start:
            request: Data = {name: data[name] for name in ("model", "provider") if name in data}
            self._event(call.start, "model.request", request, span, parent, None, call.secondary)
        if call.response_id:
            data["responseId"] = call.response_id
        if call.request_id:
            data["requestId"] = call.request_id
        if call.finish_reason:
            data["finishReason"] = _redacted_name(call.finish_reason)
        if call.incomplete:
            data["incomplete"] = True
        if call.instrumentation:
            data["instrumentation"] = _redacted_name(call.instrumentation)
        if call.doubts:
            data |= _doubted(call.doubts)
        if (call.cost_usd, call.shared_usd, call.status_code, call.error_code) != (None,) * 4:
            status = call.status_code if (call.status_code or 0) in range(1000) else None
            stated = {"costUSD": call.cost_usd, "sharedUSD": call.shared_usd}
            failure = {"statusCode": status, "errorCode": call.error_code, "reason": call.reason}
            data |= self._fit(at, stated | failure | {"sharedBy": call.shared_by})
        self._event(at, "usage", data, span, parent, call.response_id, call.secondary)

    def tool(self, at: Place, use: ToolUse) -> None:
        if not self.wants("tools"):
            return
        place = self._span(use.key), self._agent_span(use.agent), use.copy_key, use.secondary
        named: Data = {} if use.tool is None else {"tool": _redacted_name(use.tool)}
        if use.call_id:
            named["callId"] = use.call_id
        asked = named.copy()
        if use.code:
            asked |= self._fit(at, {"policy": "denied", "code": use.code, "reason": use.reason})
        if use.alike is not None:
            first = self._first_uses.setdefault((use.agent, use.tool, use.alike), place[0])
            if first != place[0]:
                asked["repeatOf"] = first
        if use.accesses is not None:
            asked |= access_fields(use.accesses, _redacted_name, self._content)
        if self._content and use.arguments is not None:
            asked["arguments"] = secrets_in(use.arguments, set())
        self._event(at, "tool.call", asked, *place)
        if use.end:
            if use.executed is not None:
                named["executed"] = use.executed
            if use.failed is not None:
                named["failed"] = use.failed
            if self._content and use.result is not None:
                named["preview"] = secrets_in(use.result, set())[:_PREVIEW_CHARS]
            self._event(use.end, "tool.result", named, *place)

    def problem(self, at: Place, code: str, cause: str, *, skipped: bool = False) -> None:
        trace = None if at.position is None else self._trace
        self._row("problems", at.source_id, at.line, code, cause, skipped, _hash(at), trace)

    def passed_over(self, what: str) -> None:
        self.passed[what] += 1

    def scan(self, source: Source, first: int, lines: list[bytes]) -> None:
        if not self._hashes:
            return
        for index in compress(count(), map(_secret_hint(), lines)):
            found: set[str] = set()
            at = Place(source.source_id, first + index, text=lines[index])
            with suppress(BadLine, RecursionError, AttributeError):
                record = secrets_in(parse_line(lines[index]), found)
                at.time_ns = time_ns(record.get("timestamp"))
            if found:
                at.secrets = ", ".join(sorted(found))
                self._event(at, "message", {}, None, None, None, False)

    def lines(self, source: Source, first: int, text: bytes) -> None:
        self._blocks.append((source.source_id, first, text))
        self._line_bytes += len(text)
        if self._line_bytes >= _BATCH_BYTES:
            self._flush_lines()

    def _as_text(self, source_id: int, first: int, text: bytes) -> Iterator[bytes]:
        for number, line in enumerate(text.split(b"\n"), first):
            if line.decode(errors="ignore").encode() == line:
                yield line
            else:
                cause = "not UTF-8 text, or torn inside a character"
                self.problem(Place(source_id, number, text=line), "bad_text", cause, skipped=True)
                yield b""

    def record(self, at: Place, record: Mapping[str, Any]) -> None:
        # A line of a stream is one record, and its number is its position.
        numbered = (at.line, at.secrets) if at.position is None else self._in_part(at, at.position)
        if numbered is not None:
            position, secrets = numbered
            text = encode(record)
            self._row("records", at.source_id, at.line, position, text, _hash(at), secrets)

    def later(self, job: Callable[[], None]) -> None:
        self._jobs.append(job)

    def catch_up(self) -> None:
        """Do the jobs that were put off. Any that they put off wait for the next time."""
        jobs, self._jobs = self._jobs, []
        for job in jobs:
            job()

    def flush(self) -> None:
        while self._jobs:
            self.catch_up()
        self._flush_events()
        self._flush_lines()
        for kind in self._rows:
            self._flush_rows(kind)

    def _fit(self, at: Place, data: Data) -> Data:
        """Redact, check the numbers, and drop what is not there."""
        kept = {k: _redacted(v) for k, v in data.items() if v is not None}
        for code, cause in () if _NUMBERS.isdisjoint(kept) else check_numbers(kept):
            self.problem(at, code, cause)
        return kept

    def _in_part(self, at: Place, position: int) -> tuple[int, str | None] | None:
        """Give an event's position in its source, and the secrets that it is the first to show."""
        nth = self._of_parts.get(part := (at.source_id, position), 0)
        self._of_parts[part] = nth + 1
        if nth == EVENTS_PER_PART:
            cause = f"a span may hold {EVENTS_PER_PART:,} records, and the rest are left out"
            self.problem(at, "bad_span", cause, skipped=True)
        if nth >= EVENTS_PER_PART:
            return None
        return position * EVENTS_PER_PART + nth, None if nth else at.secrets

    def _event(
        self,
        at: Place,
        type: str,
        data: Data,
        span: str | None,
        parent: str | None,
        copy_key: str | None,
        secondary: bool,
    ) -> None:
        if at.position is None:
            position, secrets = next(self._positions[at.source_id]), at.secrets
        elif numbered := self._in_part(at, at.position):
            position, secrets = numbered
        else:
            return
        trace, preference = (self._trace, self._preference) if span else (None, None)
        self._heads.append(
            (
                (at.source_id << batches.POSITION_BITS) + position,
                at.source_id,
                at.line,
                _hash(at) if self._hashes else None,
                secrets,
                at.time_ns,
                type,
                trace,
                span,
                parent,
                trace if parent is None and preference is not None else None,
                copy_key,
                (preference or 0) + 2 * _STEP if secondary else preference,
            )
        )
        self._fields.append(data)
        if len(self._heads) >= _BATCH_ROWS:
            self._flush_events()

    def _row(self, kind: str, *row: Any) -> None:
        self._rows[kind].append(row)
        if len(self._rows[kind]) >= _BATCH_ROWS:
            self._flush_rows(kind)

    def _flush_events(self) -> None:
        if self._heads:
            self._emit("events", batches.event_batch(self._heads, self._fields, self.wants("data")))
            self._heads, self._fields = [], []

    def _flush_rows(self, kind: str) -> None:
        if rows := self._rows[kind]:
            self._rows[kind] = []
            self._emit(kind, batches.batch_of(rows, _LAYOUTS[kind]))

    def _flush_lines(self) -> None:
        blocks, self._blocks, self._line_bytes = self._blocks, [], 0
        if not blocks:
            return
        try:
            batch = batches.line_batch(blocks)
        except pa.ArrowInvalid:
            batch = batches.line_batch([(*b[:2], b"\n".join(self._as_text(*b))) for b in blocks])
        self._emit("lines", batch)


@cache
def _secret_hint() -> Callable[[bytes], object]:
    """Arrow would compile the pattern anew for each file."""
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    search: Callable[[bytes], object] = re2.compile(SECRET_HINT.encode(), options).search
    return search


def _hash(at: Place) -> str | None:
    if at.line_hash is None and at.text is not None:
        line, _, more = at.text.partition(b"\n")  # One line is hashed without its line feed.
        at.line_hash = sha256(at.text if more else line).hexdigest()
    return at.line_hash


def _redacted(value: Any) -> Any:
    is_name = type(value) is str and len(value) <= _PREVIEW_CHARS
    return _redacted_name(value) if is_name else secrets_in(value, set())


@lru_cache(256)
def _plain_folder(folder: str) -> str:
    return path_in(None, folder)


@lru_cache(4096)
def _redacted_name(name: str) -> str:
    return str(secrets_in(name, set()))


def _doubted(doubts: Sequence[Doubt]) -> Data:
    ways = {doubt.certainty for doubt in doubts}
    return {
        "doubt": " ".join(sorted({doubt.code for doubt in doubts})),
        "certainty": ways.pop() if len(ways) == 1 else "estimate",
        "advice": _redacted_name("\n".join(sorted({doubt.advice for doubt in doubts}))),
    }
