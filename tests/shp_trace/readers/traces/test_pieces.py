"""A file is read in pieces, and a trace may be whole in one or lie across several."""

import gzip
import json
from contextlib import ExitStack
from hashlib import sha256

import pytest

from shp_trace.analysis.opening import open_model
from shp_trace.core.errors import InputError
from shp_trace.core.prices import Prices
from shp_trace.engine import assembling
from shp_trace.engine.reading import Reading
from shp_trace.engine.scope import Scope
from shp_trace.engine.sink import ArrowSink
from shp_trace.readers import lines
from shp_trace.readers.decoding import BadLine
from shp_trace.readers.protocol import Document, Source
from shp_trace.readers.traces.decoders import otlp_json
from shp_trace.readers.traces.reader import TraceReader
from shp_trace.readers.traces.span import ids_of
from tests.support.traces import CHAT, TRACE, USAGE, agent, request, span

OURS = {"error.type": "timeout"}


def line(trace, spans):
    return json.dumps(request([each | {"traceId": f"{trace:032x}"} for each in spans])).encode()


def tables(path):
    with ExitStack() as stack:
        reading = Reading(hashes=False)
        model, _ = open_model([str(path)], Scope(), Prices(), reading, stack)
        return [model.rows(f"FROM {name} ORDER BY ALL") for name in ("all_events", "problems")]


@pytest.mark.parametrize(
    "saved",
    [bytes, gzip.compress, lambda text: lines.BOM + text.replace(b"\n", b"\r\n", 4)],
    ids=["plain", "gzip", "windows"],
)
def test_pieces_give_what_the_whole_does(tmp_path, monkeypatch, saved):
    call = CHAT | USAGE | {"gen_ai.usage.odd": 1}
    late, twice, whole = (
        span(agent("a") | USAGE, span(call), span(OURS, name="shellpilot.event")) for _ in range(3)
    )
    roots = [each for each in late if not each.get("parentSpanId")]
    written = [
        line(1, roots),  # Alone, its usage would be taken for a call.
        line(2, twice),
        b"",
        line(3, whole),
        b'{"torn',
        line(2, twice),
        line(1, [each for each in late if each not in roots]),
    ]
    path = tmp_path / "spans.jsonl"
    path.write_bytes(saved(b"\n".join(written)))
    events, problems = tables(path)
    assert [each["line"] for each in events if each["type"] == "usage"] == [2, 4, 7]
    assert [each["line"] for each in events if each["type"] == "error"] == [2, 4, 7]
    assert sorted(each["line"] for each in problems) == [2, 5]
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 50)
    monkeypatch.setattr(assembling, "_PIECE_BYTES", 1)
    assert tables(path) == [events, problems]


def test_a_request_gives_the_same_at_once_as_span_by_span(monkeypatch):
    spans = span(agent("a"), span(CHAT), span(CHAT), span({"zero": 0, "empty": "", "half": 0.5}))
    spans[1]["spanId"] = "0" * 16
    groups = [{"scopeSpans": [{"spans": [each]}, {"spans": []}]} for each in spans]
    text = json.dumps({"resourceSpans": groups}).encode()
    document = Document(1, text, lambda *_: enumerate(otlp_json.in_request(text)))
    at_once = TraceReader().parts_in([document], frozenset({"hashes"}))
    compact = (json.dumps(spans[n], separators=(",", ":")).encode() for n in (0, 2, 3))
    assert [part[2] for part in at_once.parts] == [sha256(each).hexdigest() for each in compact]
    assert [fault.code for fault in at_once.faults] == ["bad_span"]
    monkeypatch.setattr(otlp_json, "_MOST_AT_ONCE", 0)
    assert TraceReader().parts_in([document], frozenset({"hashes"})) == at_once


@pytest.mark.parametrize(
    ("given", "right"),
    [
        ((TRACE, "a" * 16, "b" * 16), (TRACE, "a" * 16, "b" * 16)),
        ((TRACE, "a" * 16, "0" * 16), (TRACE, "a" * 16, None)),
        ((TRACE.upper(), "a" * 16, ""), (TRACE, "a" * 16, None)),
        ((TRACE, "a" * 16, "\ud83d" * 16), (TRACE, "a" * 16, None)),
        ((TRACE, "1", "b" * 16), (TRACE, "1".zfill(16), "b" * 16)),
    ],
)
def test_only_plain_ids_are_taken_as_they_are(given, right):
    assert ids_of(*given) == right
    with pytest.raises(BadLine):
        ids_of("0" * 32, *given[1:])


@pytest.mark.parametrize("rotated", [True, False])
def test_a_file_that_is_replaced_while_it_is_read_is_an_error(tmp_path, rotated):
    path, reader, nothing = tmp_path / "spans.jsonl", TraceReader(), frozenset()
    path.write_bytes(line(1, span(CHAT)) + b"\n")
    source, sink = Source(str(path), path.name, reader.format), ArrowSink(nothing, print)
    documents = list(reader.documents_in(source, sink))
    assert len(reader.parts_in(documents, nothing).parts) == 1
    if rotated:
        path.rename(tmp_path / "earlier.jsonl")
    path.write_bytes(line(2, span(CHAT)) + b"\n" if rotated else b"")
    with pytest.raises(InputError, match=r"spans\.jsonl was replaced"):
        reader.parts_in(documents, nothing)
