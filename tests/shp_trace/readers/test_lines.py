"""A small file, and a block with no bad line, are read by shorter ways, to the same records."""

import gzip
import os
from hashlib import sha256

import pytest
from msgspec import Struct

from shp_trace.engine.sink import ArrowSink
from shp_trace.readers.decoding import LineDecoder
from shp_trace.readers.lines import BOM, numbered_lines, records_by_source, records_of
from shp_trace.readers.protocol import Place, Source


class Record(Struct):
    n: int


def read(path, wanted, stored):
    """Give the records by line, and the lines that were skipped."""
    rows = []
    sink = ArrowSink(frozenset(wanted), lambda kind, batch: rows.extend(batch.to_pylist()))
    source, found = Source(str(path), "log", "any", stored=stored), {}
    for number, text, record in records_of(source, LineDecoder(Record, "a record"), sink):
        found[number] = record.n
        sink.problem(Place(0, number, text=text), "seen", "")
    sink.flush()
    hashes = {row["line"]: row["line_hash"] for row in rows if not row["skipped"]}
    assert hashes == {line: sha256(b'{"n":%d}' % n).hexdigest() for line, n in found.items()}
    return found, [row["line"] for row in rows if row["skipped"]], source.size


@pytest.mark.parametrize("way", ["small", "hashed", "grown", "compressed"])
@pytest.mark.parametrize(
    ("text", "found", "skipped"),
    [
        (b'{"n":1}\n{"n":2}\n', {1: 1, 2: 2}, []),
        (b'{"n":1}\n{"n":2}', {1: 1, 2: 2}, []),
        (BOM + b'{"n":1}\r\n{"n":2}\r\n', {1: 1, 2: 2}, []),
        (b'\n{"n":1}\n \n{"n":2}\n\n', {2: 1, 4: 2}, []),
        (b'{"n":1}{"n":2}\n{"n":\n3}\n{"n":4}\n{"n"', {4: 4}, [1, 2, 3, 5]),
    ],
)
def test_each_way_gives_the_same_records_lines_and_hashes(tmp_path, way, text, found, skipped):
    path = tmp_path / "log"
    stored = path.write_bytes(gzip.compress(text) if way == "compressed" else text)
    wanted = ["hashes"] if way == "hashed" else []
    assert read(path, wanted, 8 if way == "grown" else stored) == (found, skipped, len(text))


@pytest.mark.skipif(os.name == "nt", reason="A pipe has no name here.")
def test_a_pipe_loses_no_byte_to_the_shorter_way():
    out, into = os.pipe()
    os.write(into, b"one\ntwo\n")
    os.close(into)
    with os.fdopen(out, "rb"):
        assert list(numbered_lines(f"/dev/fd/{out}")) == [(1, b"one"), (2, b"two")]


@pytest.mark.parametrize(("lines", "ahead"), [(2, True), (80_000, False)])
def test_only_a_small_group_is_read_ahead(tmp_path, lines, ahead):
    path = tmp_path / "log"
    stored = path.write_bytes(b'{"n":1}\n' * lines)
    group = [Source(str(path), "log", "any", stored=stored) for _ in range(2)]
    sink = ArrowSink(frozenset(), lambda kind, batch: None)
    files = records_by_source(group, LineDecoder(Record, "a record"), sink)
    assert [source.size for source in group] == [stored * ahead] * 2
    assert [sum(record.n for _, _, record in records) for _, records in files] == [lines] * 2
