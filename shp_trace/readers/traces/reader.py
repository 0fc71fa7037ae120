"""Reads traces in two steps: each span alone, and then each trace as a whole."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256

from shp_trace.readers.decoding import BadLine
from shp_trace.readers.lines import DamagedFile, report_damage
from shp_trace.readers.protocol import Document, Fault, Found, Part, Place, Sink, Source
from shp_trace.readers.traces.decoders import documents_in
from shp_trace.readers.traces.decoders.documents import last_line
from shp_trace.readers.traces.held import Held, Holder, held_in
from shp_trace.readers.traces.marks import TraceFormat
from shp_trace.readers.traces.reading import Problems
from shp_trace.readers.traces.span import Span
from shp_trace.readers.traces.trace import tell
from shp_trace.readers.traces.tree import Node


class TraceReader(TraceFormat):
    def documents_in(self, source: Source, out: Sink) -> Iterator[Document]:
        last = None
        with source.being_read(out.wants("hashes")):
            try:
                for document in documents_in(source):
                    yield document
                    last = document
            except (DamagedFile, EOFError):
                report_damage(source, last_line(last) if last else 1, out)

    def parts_in(self, documents: Iterable[Document], wanted: frozenset[Part]) -> Found:
        parts, rooted, faults = found = Found([], set(), [])
        hold, hashes = Holder(wanted).part, "hashes" in wanted
        problems: Problems = []
        for first, content, decode in documents:
            for line, span in decode(first, content):
                if type(span) is not Span:
                    if span.cause:
                        hashed = sha256(span.text).hexdigest()
                        faults.append(Fault(line, hashed, span.code, span.cause, True))
                    continue
                try:
                    text, part = hold(span, problems)
                except BadLine as fault:
                    text, part, problems = b"", None, [fault.args]
                # A line may hold thousands of spans, so the hash is of one.
                digest = sha256(span.text()).hexdigest() if hashes or problems else None
                if problems:
                    for code, cause in problems:
                        once = part is not None and code == "unknown_usage"
                        faults.append(Fault(line, digest, code, cause, part is None, once))
                    problems = []
                if part is not None:
                    parts.append((span.trace, line, digest, text, part))
                    if span.parent is None:
                        rooted.add(span.trace)
        return found

    def part_in(self, held: str) -> Held:
        return held_in(held)

    def assemble(self, trace_id: str, parts: Sequence[tuple[Place, Held]], out: Sink) -> None:
        nodes = []
        for at, span in parts:
            if span.secrets:
                # A span may give no record of its own, and its secrets are a finding all the same.
                at.secrets = ", ".join(span.secrets)
                if not span.own:
                    out.record(at, {"type": "span", "traceId": trace_id, "spanId": span.id})
            nodes.append(Node(span, span.reading, at))
        tell(nodes, out)
