"""Reads files over which a trace may be scattered. Workers do this, and load no DuckDB.

Every part is held. A trace whose root is in a piece is most often whole there, so it is assembled
at once. If other parts of it turn up, `engine.assembling` takes that back.
"""

from collections import defaultdict
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from shp_trace.engine import batches
from shp_trace.engine.sink import ArrowSink
from shp_trace.readers.protocol import Document, Fault, Part, Place
from shp_trace.readers.registry import assembler

Batches = list[tuple[str, pa.RecordBatch]]
Piece = list[tuple[int, list[Document]]]
"""The ids of sources, each with some of its documents."""
Rows = list[tuple[Any, ...]]
"""Held parts: trace, source, position, line, hash and text."""
Traces = dict[str, list[tuple[Place, Any]]]


class Done(NamedTuple):
    """Positions are counted from the beginning of the piece."""

    batches: Batches
    faults: list[tuple[int, Fault]]
    parts: dict[int, int]
    """How many each source had."""


def read_piece(wanted: frozenset[Part], piece: Piece) -> Done:
    done, rows, rooted = Done([], [], {}), Rows(), set[str]()
    traces: Traces = defaultdict(list)
    for id, documents in sorted(piece, key=itemgetter(0)):
        found = assembler().parts_in(documents, wanted)
        for position, (trace, line, line_hash, text, part) in enumerate(found.parts):
            rows.append((trace, id, position, line, line_hash, text))
            traces[trace].append((Place(id, line, None, None, line_hash, position), part))
        rooted |= found.rooted
        done.faults.extend((id, fault) for fault in found.faults)
        done.parts[id] = len(found.parts)
    whole = {trace: parts for trace, parts in traces.items() if trace in rooted}
    told = [(trace, len(parts)) for trace, parts in whole.items()]
    done.batches.extend(_assemble(wanted, whole))
    done.batches.append(("held", batches.batch_of(rows, batches.HELD_SPANS)))
    done.batches.append(("told", batches.batch_of(told, batches.TOLD_TRACES)))
    return done


def assemble_held(wanted: frozenset[Part], in_order: Rows) -> Batches:
    traces: Traces = defaultdict(list)
    for trace, id, position, line, line_hash, text in in_order:
        at = Place(id, line, None, None, line_hash, position)
        traces[trace].append((at, assembler().part_in(text)))
    return _assemble(wanted, traces)


def _assemble(wanted: frozenset[Part], traces: Traces) -> Batches:
    made: Batches = []
    sink = ArrowSink(wanted, lambda kind, batch: made.append((kind, batch)))
    for trace_id, parts in traces.items():
        sink.trace(trace_id)
        assembler().assemble(trace_id, parts, sink)
    sink.flush()
    return made
