"""Spans that are open while the work goes on, on the host's tracer provider."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanContext, SpanKind, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from shp_trace.core.attributes import SCOPE
from shp_trace.core.errors import InputError
from shp_trace.core.version import __version__
from shp_trace.otel.genai import SHAPES, to_span
from shp_trace.otel.span import CLIENT, Facts, Record

_KNOWN_FLAGS = TraceFlags.SAMPLED | TraceFlags.RANDOM_TRACE_ID


def parse_traceparent(text: str | None) -> Context | None:
    """Give the context that a W3C traceparent names, or None for a blank one."""
    if not text or text.isspace():
        return None
    context = TraceContextTextMapPropagator().extract({"traceparent": text.strip().lower()})
    if not trace.get_current_span(context).get_span_context().is_valid:
        raise InputError(
            f"{text[:80]!r} is not a traceparent. The form is 00-TRACE-SPAN-FLAGS, with 32, 16 "
            "and 2 hex digits, and neither id all zero."
        )
    return context


class LiveTracer:
    """Starts spans whose ids are valid and distinct, whatever the host's provider does.

    `usage=False` keeps token counts off the spans, for a host whose own instrumentation reports
    them already.
    """

    def __init__(
        self,
        provider: trace.TracerProvider | None = None,
        *,
        usage: bool = True,
        include_content: bool = False,
    ) -> None:
        self._tracer = trace.get_tracer(SCOPE, __version__, provider)
        self._usage = usage
        self._include_content = include_content
        self._agents: dict[str | None, str | None] = {}  # Of running children, by run id.

    def start(
        self, type: str, data: Mapping[str, Any], time_ns: int, parent: Context | None = None
    ) -> LiveSpan:
        """Start the span whose first record has this type. `parent` defaults to the current one."""
        shape = SHAPES[type]
        subject = data.get("agent") or data.get("tool") or data.get("model")
        above = trace.get_current_span(parent).get_span_context()
        span = self._tracer.start_span(
            f"{shape.verb} {subject}" if subject else shape.verb,
            parent,
            SpanKind.CLIENT if shape.kind == CLIENT else SpanKind.INTERNAL,
            {"gen_ai.operation.name": shape.operation} if shape.operation else None,
            start_time=time_ns - time_ns % 100,  # A record's time has no finer digits.
        )
        own = span.get_span_context()
        if not own.is_valid or own.span_id == above.span_id:
            span = _private_span(above)
        return LiveSpan(self, span, above, parent)


class LiveSpan:
    """One open span. Add each of its records as it is written, then end it."""

    def __init__(
        self, tracer: LiveTracer, span: trace.Span, above: SpanContext, parent: Context | None
    ) -> None:
        own = span.get_span_context()
        self.trace_id = f"{own.trace_id:032x}"
        self.span_id = f"{own.span_id:016x}"
        self.parent_span_id = f"{above.span_id:016x}" if above.is_valid else ""
        self.traceparent = f"00-{self.trace_id}-{self.span_id}-{own.trace_flags & _KNOWN_FLAGS:02x}"
        self.context = trace.set_span_in_context(span, parent)
        self._tracer = tracer
        self._span = span
        self._records: list[tuple[Mapping[str, Any], int]] = []

    def add(self, record: Mapping[str, Any], time_ns: int) -> None:
        """Take one record, envelope and all, as it stands in the stream."""
        self._records.append((record, time_ns))
        if record["type"] == "subagent.start":
            self._tracer._agents[record.get("runId")] = record["data"].get("agent")

    def end(self) -> None:
        """End the span at the time of its last record. A second call does nothing."""
        records, self._records = self._records, []
        if records and records[0][0]["type"] == "subagent.start":
            self._tracer._agents.pop(records[0][0].get("runId"), None)
        if self._span.is_recording():
            self._span.end(
                self._describe([_as_record(*each) for each in records]) if records else None
            )

    def _describe(self, records: list[Record]) -> int:
        """Put what the records say on the span, and give the time of its end."""
        tracer, last = self._tracer, records[-1]
        facts = Facts(agent=tracer._agents.get(last.run_id), counts_tokens=tracer._usage)
        if last.type == "usage":  # In the dispatcher's streams, calls own every charge.
            cost, unknown = last.data.get("costUSD"), last.data.get("unknownUSD")
            if cost is not None:
                facts.basis, facts.usd = "stated", float(cost)
            elif unknown is not None:
                facts.basis, facts.unknown_max_usd = "unknown", float(unknown)
        mapped = to_span(records, facts, tracer._include_content)
        self._span.update_name(mapped.name)
        self._span.set_attributes(mapped.attributes)
        for event in mapped.events:
            self._span.add_event(event.name, event.attributes, event.time_ns)
        if mapped.error is not None:
            self._span.set_status(StatusCode.ERROR, mapped.error)
        return mapped.end_ns


def _private_span(above: SpanContext) -> trace.Span:
    """Make ids for a span that no provider records.

    They come from `secrets`, since a host that seeds `random` would repeat them in every run.
    """
    span_id = secrets.randbits(64) or 1
    if above.is_valid:
        own = SpanContext(above.trace_id, span_id, False, above.trace_flags, above.trace_state)
    else:
        own = SpanContext(secrets.randbits(128) or 1, span_id, False, TraceFlags(_KNOWN_FLAGS))
    return trace.NonRecordingSpan(own)


def _as_record(record: Mapping[str, Any], time_ns: int) -> Record:
    return Record(
        record["type"],
        time_ns,
        {k: float(v) if type(v) is Decimal else v for k, v in record["data"].items()},
        record.get("runId"),
        record.get("turnId"),
        record.get("treeId"),
        record.get("parentRunId"),
    )
