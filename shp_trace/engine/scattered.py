"""Reads files over which a trace may be scattered. Workers do this, and load no DuckDB.

Every part is held. A trace whose root is in a piece is most often whole there, so it is assembled
at once. If other parts of it turn up, `engine.assembling` takes that back.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from shp_trace.engine import batches
from shp_trace.engine.sink import ArrowSink
from shp_trace.readers.protocol import Document, Fault, Part, Place
from shp_trace.readers.registry import ASSEMBLER

Batches = list[tuple[str, pa.RecordBatch]]
Piece = list[tuple[int, list[Document]]]
"""The ids of sources, each with some of its documents."""
Rows = list[tuple[Any, ...]]
"""Held parts: trace, source, position, line, hash and text."""


class Done(NamedTuple):
    """Positions are counted from the beginning of the piece."""

    batches: Batches
    faults: list[tuple[int, Fault]]
    parts: dict[int, int]
    """How many each source had."""


def read_piece(wanted: frozenset[Part], piece: Piece) -> Done:
    done, rows, rooted = Done([], [], {}), Rows(), set[str]()
    for id, documents in piece:
        found = ASSEMBLER.parts_in(documents, wanted)
        rows += [
            (trace, id, position, line, line_hash, text)
            for position, (trace, line, line_hash, text) in enumerate(found.parts)
        ]
        rooted |= found.rooted
        done.faults.extend((id, fault) for fault in found.faults)
        done.parts[id] = len(found.parts)
    whole = sorted(row for row in rows if row[0] in rooted)
    told = list(Counter(map(itemgetter(0), whole)).items())
    done.batches.extend(assemble(wanted, whole))
    done.batches.append(("held", batches.batch_of(rows, batches.HELD_SPANS)))
    done.batches.append(("told", batches.batch_of(told, batches.TOLD_TRACES)))
    return done


def assemble(wanted: frozenset[Part], in_order: Iterable[tuple[Any, ...]]) -> Batches:
    made: Batches = []
    sink = ArrowSink(wanted, lambda kind, batch: made.append((kind, batch)))
    for trace_id, rows in groupby(in_order, itemgetter(0)):
        parts = [
            (Place(source_id, line, None, None, line_hash, position), text)
            for _, source_id, position, line, line_hash, text in rows
        ]
        sink.trace(trace_id)
        ASSEMBLER.assemble(trace_id, parts, sink)
    sink.flush()
    return made
