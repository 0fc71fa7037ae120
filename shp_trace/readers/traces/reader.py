"""Reads traces in two passes: each span is held, and then each trace is read as a whole."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shp_trace.readers.decoding import BadLine
from shp_trace.readers.lines import DamagedFile, report_damage
from shp_trace.readers.protocol import Claim, Place, Sink, Source, SourceTraits
from shp_trace.readers.traces.decoders import holds_spans, spans_in
from shp_trace.readers.traces.held import Holder, held_in
from shp_trace.readers.traces.reading import Problems
from shp_trace.readers.traces.span import Span
from shp_trace.readers.traces.trace import tell
from shp_trace.readers.traces.tree import Node


class TraceReader:
    format = "otlp"
    traits = SourceTraits(rank=2, scattered=True)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        return ()

    def claims(self, head: bytes, path: Path) -> Claim | None:
        return Claim(by_line=False) if holds_spans(head) else None

    def read(self, group: Sequence[Source], out: Sink) -> None:
        for source in group:
            with source.being_read(out.wants("hashes")):
                _hold_spans(source, out)

    def assemble(self, trace_id: str, parts: Sequence[tuple[Place, str]], out: Sink) -> None:
        nodes = []
        for at, text in parts:
            span = held_in(text)
            if span.secrets:
                # A span may give no record of its own, and its secrets are a finding all the same.
                at.secrets = ", ".join(span.secrets)
                if not span.own:
                    out.record(at, {"type": "span", "traceId": trace_id, "spanId": span.id})
            nodes.append(Node(span, span.reading, at))
        tell(nodes, out)


def _hold_spans(source: Source, out: Sink) -> None:
    line, hashes, holder = 1, out.wants("hashes"), Holder(out)
    reported: set[str] = set()
    try:
        for line, span in spans_in(source):
            at = Place(source.source_id, line)
            if not isinstance(span, Span):
                if span.cause:
                    at.text = span.text
                    out.problem(at, span.code, span.cause, skipped=True)
                continue
            problems: Problems = []
            try:
                part = holder.part(span, problems)
            except BadLine as fault:
                at.text = bytes(span.text())
                out.problem(at, *fault.args, skipped=True)
                continue
            if hashes or problems:  # A line may hold thousands of spans, so the hash is of one.
                at.text = bytes(span.text())
            for code, cause in problems:
                if code != "unknown_usage" or cause not in reported:
                    reported.add(cause)
                    out.problem(at, code, cause)
            out.hold(at, span.trace, part)
    except (DamagedFile, EOFError):
        report_damage(source, line, out)
