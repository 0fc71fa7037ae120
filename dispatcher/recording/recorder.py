"""Writes each record to the stream and to its live span, redacted, and without content."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from opentelemetry import context as otel_context
from opentelemetry.context import Context

from dispatcher.base.clock import Clock
from dispatcher.base.errors import Stop
from shp_trace.core.redaction import RedactionPolicy
from shp_trace.core.schema import CONTENT
from shp_trace.core.writer import StreamError, StreamWriter, timestamp
from shp_trace.otel.live import LiveTracer

MAX_TEXT_CHARS = 1024
MAX_CONTENT_CHARS = 2**20

# Our own words and digits, which a rule such as Digits(\d+) must not spoil.
_VERBATIM = frozenset(
    "access code configHash deadline decision definitionHash origin outcome phase policy replayOf "
    "taskStore trust".split()
)
# The audit compares these between agents, so all get the root's redaction and not a child's own.
_COMPARED = frozenset({"grants", "guards", "model", "tool"})


@dataclass(frozen=True, slots=True)
class Author:
    """The agent whose records these are."""

    run_id: str
    redaction: RedactionPolicy
    parent_run_id: str | None = None


class Recorder:
    """One tree's stream and tracer. `broken` is the first write that failed."""

    def __init__(
        self,
        events: str | os.PathLike[str] | None,
        tracer: LiveTracer,
        clock: Clock,
        root: Author,
        include_content: bool,
    ) -> None:
        self.writer = None if events is None else StreamWriter(events)
        self.tracer, self.clock, self.root = tracer, clock, root
        self.include_content = include_content
        self.broken: StreamError | None = None
        self._set_text = lru_cache(256)(lambda texts: _json(sorted(texts), root.redaction))

    def check(self) -> None:
        """Stop work that could not be recorded."""
        if self.broken:
            raise Stop("stream_error", str(self.broken))

    def clean(self, data: Mapping[str, Any], redaction: RedactionPolicy) -> dict[str, Any]:
        """Give a record's data as it may be written."""
        cleaned = {}
        for name, value in data.items():
            if value is None or (name in CONTENT and not self.include_content):
                continue
            if name == "accesses" and isinstance(value, str):
                value = json.loads(value)  # Cut short as text, it would be lost whole.
            if isinstance(value, str) and name not in _VERBATIM:
                most = MAX_CONTENT_CHARS if name in CONTENT else MAX_TEXT_CHARS
                policy = self.root.redaction if name in _COMPARED else redaction
                value = _encodable(policy.redact(value)[:most])
            elif isinstance(value, frozenset):
                value = self._set_text(value)
            elif isinstance(value, dict | list):
                value = _json(value, redaction)[: MAX_CONTENT_CHARS if name in CONTENT else None]
            cleaned[name] = value
        return cleaned


class RecordedSpan:
    """A span that has begun, with its first record."""

    def __init__(
        self,
        recorder: Recorder,
        author: Author,
        type: str,
        data: Mapping[str, Any],
        parent: Context | None,
        time_ns: int | None = None,
    ) -> None:
        self._recorder, self._author = recorder, author
        time_ns, data = time_ns or recorder.clock.now(), recorder.clean(data, author.redaction)
        self.live = live = recorder.tracer.start(type, data, time_ns, parent)
        self.on_end: Callable[[], None] | None = None
        self._ids = {
            "traceId": live.trace_id,
            "spanId": live.span_id,
            "parentSpanId": live.parent_span_id,
            "runId": author.run_id,
            "treeId": recorder.root.run_id,
        }
        if author.parent_run_id and type.startswith("subagent."):
            self._ids["parentRunId"] = author.parent_run_id
        self._append(type, data, time_ns)

    def write(self, type: str, data: Mapping[str, Any], time_ns: int | None = None) -> None:
        """Add a record. A failure is noted on the recorder, so that the work can end in order."""
        recorder = self._recorder
        data = recorder.clean(data, self._author.redaction)
        self._append(type, data, time_ns or recorder.clock.now())

    def _append(self, type: str, data: dict[str, Any], time_ns: int) -> None:
        record = {"timestamp": timestamp(time_ns), "type": type, **self._ids, "data": data}
        self.live.add(record, time_ns)
        if writer := self._recorder.writer:
            try:
                writer.append(record)
            except StreamError as error:
                self._recorder.broken = self._recorder.broken or error

    def open(self, type: str, data: Mapping[str, Any]) -> RecordedSpan:
        """Begin a span under this one."""
        return RecordedSpan(self._recorder, self._author, type, data, self.live.context)

    def current(self) -> Current:
        """Make this the current span within a block, so that the host's spans nest in it."""
        return Current(self.live.context)

    def end(self) -> None:
        on_end, self.on_end = self.on_end, None
        try:
            self.live.end()
        finally:
            if on_end:
                on_end()


class Current:
    """Attaches an OTel context for the length of a block."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __enter__(self) -> None:
        self._token = otel_context.attach(self._context)

    def __exit__(self, *_: object) -> None:
        otel_context.detach(self._token)


def _json(value: Any, redaction: RedactionPolicy) -> str:
    text = json.dumps(
        redaction.redact_all(value), ensure_ascii=False, separators=(",", ":"), default=str
    )
    return _encodable(text)


def _encodable(text: str) -> str:
    """A file's name can hold lone surrogates, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
