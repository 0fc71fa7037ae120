"""What a Sink hands to the loader, as Arrow batches."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from io import BytesIO
from itertools import accumulate, repeat
from typing import Any

import pyarrow as pa

from shp_trace.core import schema
from shp_trace.readers.decoding import encode

# An event's id is its source's, shifted by this, plus its position in the source.
POSITION_BITS = 36
EVENTS_PER_PART = 1024

_PLACE = {"source_id": pa.int32(), "line": pa.int64()}
_LINES = pa.schema({**_PLACE, "text": pa.string()})
RECORDS = pa.schema(
    {
        **_PLACE,
        "position": pa.int64(),
        **dict.fromkeys(("text", "line_hash", "secrets"), pa.string()),
    }
)
PROBLEMS = pa.schema(
    {
        **_PLACE,
        **dict.fromkeys(("code", "cause"), pa.string()),
        "skipped": pa.bool_(),
        "line_hash": pa.string(),
        "trace_id": pa.string(),  # Set if it was found in assembling, which may be done again.
    }
)
HELD_SPANS = pa.schema(
    {
        "trace_id": pa.string(),
        "source_id": pa.int32(),
        **dict.fromkeys(("position", "line"), pa.int64()),
        **dict.fromkeys(("line_hash", "span"), pa.string()),
    }
)
TOLD_TRACES = pa.schema({"trace_id": pa.string(), "parts": pa.int64()})
EVENT_HEAD = """event_id source_id line line_hash secrets time_ns type trace_id span_id
    parent_span_id run_id response_id preference""".split()

# Amounts and lists go as text, so that DuckDB reads them as it does those of a stream.
_TYPES = {schema.NUMBER: pa.int32(), schema.COUNT: pa.int64(), schema.FLAG: pa.bool_()}
_TYPE_OF = {name: _TYPES.get(field.type, pa.string()) for name, field in schema.COLUMNS.items()}
_HEAD = pa.struct({name: _TYPE_OF[name] for name in EVENT_HEAD})
_IN_DATA = {name: wire for name, wire in schema.WIRE_NAMES.items() if name not in EVENT_HEAD}
_AMOUNTS = {name for name, field in schema.COLUMNS.items() if field.type == schema.USD}


def batch_of(rows: Sequence[tuple[Any, ...]], layout: pa.Schema) -> pa.RecordBatch:
    columns = zip(*rows, strict=True) if rows else [()] * len(layout)
    return pa.record_batch(list(map(_array, columns, layout.types)), schema=layout)


def line_batch(blocks: Sequence[tuple[int, int, bytes]]) -> pa.RecordBatch:
    """Cut blocks into lines. Each is a source's id, the number of its first line, and its text.

    A line keeps its line feed, so that Arrow needs no copy of the text, only where lines end.
    """
    whole = b"\n".join([*(text for _, _, text in blocks), b""])
    ends = list(accumulate(map(len, BytesIO(whole)), initial=0))
    owners, numbers, done = [], [], 0
    for source_id, first, text in blocks:
        lines = bisect_left(ends, ends[done] + len(text) + 1, done) - done
        owners.append(pa.repeat(pa.scalar(source_id, pa.int32()), lines))
        numbers.append(pa.arange(first, first + lines))
        done += lines
    offsets = pa.py_buffer(array("i", ends))
    texts = pa.StringArray.from_buffers(done, offsets, pa.py_buffer(whole))
    texts.validate(full=True)
    columns = [pa.concat_arrays(owners), pa.concat_arrays(numbers), texts]
    return pa.record_batch(columns, schema=_LINES)


def event_batch(
    heads: Sequence[tuple[Any, ...]], fields: Sequence[dict[str, Any]], with_data: bool
) -> pa.RecordBatch:
    """Give the columns that some record fills. `heads` have those of `EVENT_HEAD`."""
    present = set().union(*fields)
    named = {n: wire for n, wire in _IN_DATA.items() if wire in present}
    amounts = {name: named.pop(name) for name in _AMOUNTS & named.keys()}
    layout = pa.struct({wire: _TYPE_OF[name] for name, wire in named.items()})
    columns = dict(zip(EVENT_HEAD, _array(heads, _HEAD).flatten(), strict=True))
    columns |= zip(named, _array(fields, layout).flatten(), strict=True)
    for name, wire in amounts.items():
        values = map(dict.get, fields, repeat(wire))
        columns[name] = _array([None if v is None else str(v) for v in values], pa.string())
    if with_data:
        columns["data"] = _array(list(map(encode, fields)), pa.string())
    return pa.record_batch({n: each for n, each in columns.items() if each.null_count < len(heads)})


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:  # Half a surrogate pair, left where text was cut.
        return pa.array(list(map(_mended, values)), kind)


def _mended(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_mended, value))
    if type(value) is dict:
        return {key: _mended(each) for key, each in value.items()}
    return value.encode(errors="replace") if type(value) is str else value
