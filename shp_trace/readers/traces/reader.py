"""Reads traces in two passes: each span is held, and then each trace is read as a whole."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path

from shp_trace.core.workers import mapped
from shp_trace.readers.decoding import BadLine
from shp_trace.readers.lines import DamagedFile, report_damage
from shp_trace.readers.protocol import Claim, Place, Sink, Source, SourceTraits
from shp_trace.readers.traces.decoders import documents_in, holds_spans
from shp_trace.readers.traces.held import Holder, held_in
from shp_trace.readers.traces.reading import Problems
from shp_trace.readers.traces.span import Document, Span
from shp_trace.readers.traces.trace import tell
from shp_trace.readers.traces.tree import Node

_PIECE_BYTES = 4 * 2**20

_Found = tuple[int, str | None, Problems, str, bytes | None]
"""A span's line, hash, problems and trace, and what is held of it unless it is skipped."""


class TraceReader:
    format = "otlp"
    traits = SourceTraits(rank=2, scattered=True)

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        return ()

    def claims(self, head: bytes, path: str) -> Claim | None:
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
    read = partial(_read_piece, Holder(out), out.wants("hashes"))
    reported: set[str] = set()
    for found in mapped(read, _pieces(source, out), out.workers):
        for line, digest, problems, trace, part in found:
            at = Place(source.source_id, line, line_hash=digest)
            for code, cause in problems:
                if part is None or code != "unknown_usage" or cause not in reported:
                    reported.add(cause)
                    out.problem(at, code, cause, skipped=part is None)
            if part is not None:
                out.hold(at, trace, part)


def _pieces(source: Source, out: Sink) -> Iterator[list[Document]]:
    piece: list[Document] = []
    line, size = 1, 0
    try:
        for document in documents_in(source):
            piece.append(document)
            line, size = document.line, size + len(document.content)
            if size >= _PIECE_BYTES:
                yield piece
                piece, size = [], 0
    except (DamagedFile, EOFError):
        report_damage(source, line, out)
    yield piece


def _read_piece(holder: Holder, hashes: bool, piece: list[Document]) -> list[_Found]:
    """A worker may do this, so it knows no Sink."""
    found: list[_Found] = []
    for document in piece:
        for line, span in document.decode(document.line, document.content):
            if not isinstance(span, Span):
                if span.cause:
                    digest = sha256(span.text).hexdigest()
                    found.append((line, digest, [(span.code, span.cause)], "", None))
                continue
            problems: Problems = []
            try:
                part = holder.part(span, problems)
            except BadLine as fault:
                part, problems = None, [fault.args]
            # A line may hold thousands of spans, so the hash is of one.
            hashed = sha256(span.text()).hexdigest() if hashes or problems else None
            found.append((line, hashed, problems, span.trace, part))
    return found
