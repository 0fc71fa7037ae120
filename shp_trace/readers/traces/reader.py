"""Reads traces in two passes: each span is held, and then each trace is read as a whole."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from shp_trace.readers.decoding import BadLine, encode
from shp_trace.readers.lines import DamagedFile, report_damage
from shp_trace.readers.protocol import Claim, Place, Sink, Source, SourceTraits
from shp_trace.readers.stream.records import clean
from shp_trace.readers.traces.documents import is_protobuf, spans_in
from shp_trace.readers.traces.spans import Held, hold
from shp_trace.readers.traces.trace import records_of

_OTLP = re.compile(
    rb'"(?:resourceSpans|resource_spans|scopeSpans|instrumentationLibrarySpans)"\s*:'
    rb'|"batches"\s*:\s*\[\s*\{\s*"resource"'
)
_HEAD_BYTES = 8192
_decode = msgspec.json.Decoder(Held).decode


class TraceReader:
    format = "otlp"
    traits = SourceTraits(rank=2, scattered=True)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        return ()

    def claims(self, head: bytes, path: Path) -> Claim | None:
        is_ours = is_protobuf(head) or _OTLP.search(head, 0, _HEAD_BYTES)
        return Claim(by_line=False) if is_ours else None

    def read(self, group: Sequence[Source], out: Sink) -> None:
        for source in group:
            with source.being_read(out.wants("hashes")):
                _hold_spans(source, out)

    def assemble(self, trace_id: str, parts: Sequence[tuple[Place, str]], out: Sink) -> None:
        spans, places = [], {}
        for at, text in parts:
            spans.append(span := _decode(text))
            at.secrets = ", ".join(span.secrets) or None
            places[id(span)] = at
        made = set()
        for span, record in records_of(spans):
            made.add(id(span))
            if span.own is None:
                record, problems, _ = clean(record, out.wants("content"), classified=True)
                for code, cause in problems:
                    out.problem(places[id(span)], code, cause)
            out.record(places[id(span)], record)
        for span in spans:
            if span.secrets and id(span) not in made:
                out.record(
                    places[id(span)], {"type": "span", "traceId": trace_id, "spanId": span.id}
                )


def _hold_spans(source: Source, out: Sink) -> None:
    line, hashes = 1, out.wants("hashes")
    reported: set[str] = set()
    try:
        for line, resource, span in spans_in(source, out):
            at = Place(source.source_id, line)
            try:
                held, problems = hold(span, resource, out.wants("content"), hashes)
            except BadLine as fault:
                at.text = encode(span)
                out.problem(at, *fault.args, skipped=True)
                continue
            # A line may hold thousands of spans, so the hash is of the span.
            at.text = encode(span) if hashes or problems else None
            for code, cause in problems:
                if code != "unknown_usage" or cause not in reported:
                    reported.add(cause)
                    out.problem(at, code, cause)
            out.hold(at, held.trace, encode(msgspec.to_builtins(held)))
    except (DamagedFile, EOFError):
        report_damage(source, line, out)
