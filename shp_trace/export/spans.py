"""Turns a model's records into encoded spans, a batch at a time."""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shp_trace.core.identity import derived_id
from shp_trace.core.text import counted
from shp_trace.engine.model import Model
from shp_trace.engine.text import fill
from shp_trace.export.templates import BYTES, Templates
from shp_trace.otel.encoding import Encoding
from shp_trace.otel.mappings import Mapping
from shp_trace.otel.span import Ids

_VALID = "[0-9a-f]{32}:[0-9a-f]{16}:(?:[0-9a-f]{16})?"
_is_valid = re.compile(_VALID).fullmatch


class Spans(NamedTuple):
    """Some spans, by column. One is `settled` once nothing in it can change."""

    ids: list[Ids]
    encoded: pa.Array
    """Each ends with the encoding's separator, which protobuf has none of."""
    settled: list[bool]

    def each(self) -> Iterator[tuple[Ids, bytes, bool]]:
        return zip(self.ids, self.encoded.to_pylist(), self.settled, strict=True)


def encoded_spans(
    model: Model,
    mapping: Mapping,
    encoding: Encoding,
    include_content: bool = False,
    *,
    resumable: bool = False,
    threads: int = 1,
) -> Iterator[Spans]:
    """Give the spans of every tree in scope, in order of their start.

    `resumable` says that a later run will send what the logs grow by.
    """
    model.engine.define("carried", _prepared(model, "carried", resumable=resumable), keep=True)
    batches = model.engine.batches(_prepared(model, mapping.grouping, "records"))
    encode = partial(_encoded, Templates(mapping, encoding, include_content), encoding)
    waiting: deque[Future[Spans]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for records in _of_whole_spans(batches):
            waiting.append(pool.submit(encode, records))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


def _of_whole_spans(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    held = None
    for batch in filter(len, batches):
        if held:
            last = _bounds(held)[-2].as_py()
            if last:
                yield held[:last]
            batch = pa.concat_batches([held[last:], batch])
        held = batch
    if held:
        yield held


def _bounds(records: pa.RecordBatch) -> pa.Array:
    """Give the number of each span's first record, and then the number of records."""
    trace, span = records["trace"], records["span"]
    differs = pc.or_(pc.not_equal(trace[1:], trace[:-1]), pc.not_equal(span[1:], span[:-1]))
    edge = pa.array([True])
    return pc.indices_nonzero(pa.concat_arrays([edge, differs, edge])).cast(pa.int32())


def _encoded(templates: Templates, encoding: Encoding, records: pa.RecordBatch) -> Spans:
    bounds, times = _bounds(records), records["time_ns"]
    texts = pc.binary_join(pa.ListArray.from_arrays(bounds, records["record"]), ",")
    *body, settled = templates.bodies(texts, pa.ListArray.from_arrays(bounds, times))
    given = [records[name].take(bounds[:-1]) for name in ("trace", "span", "parent")]
    valid = pc.match_substring_regex(pc.binary_join_element_wise(*given, ":"), f"^{_VALID}$")
    ids = list(map(valid_ids if valid.false_count else Ids, *(c.to_pylist() for c in given)))
    starts, ends = (times.take(at).to_pylist() for at in (bounds[:-1], pc.subtract(bounds[1:], 1)))
    sizes = pc.add(*map(pc.binary_length, body)).to_pylist()
    heads = pa.array(list(map(encoding.head, ids, starts, ends, sizes)), BYTES)
    after, between = pa.array([encoding.separator, b""], BYTES)
    return Spans(ids, pc.binary_join_element_wise(heads, *body, after, between), settled)


def _prepared(model: Model, *names: str, **values: bool) -> str:
    text = "".join((files(__package__) / f"{name}.sql").read_text("utf-8") for name in names)
    if model.scope.is_whole:
        text = text.replace("SELECT trace_id FROM trees_in_scope", "NULL")
    return model.prepare(fill(text, whole=model.scope.is_whole, **values))


def without_spans(model: Model) -> list[str]:
    """Say how many records make no span."""
    sql = "SELECT count(*) AS n FROM records WHERE trace_id IS NULL OR time_ns IS NULL"
    if count := model.rows(sql)[0]["n"]:
        return [f"No span was made from {counted(count, 'record')} with no trace id or no time."]
    return []


def valid_ids(trace: str, span: str, parent: str) -> Ids:
    if _is_valid(f"{trace}:{span}:{parent}"):
        return Ids(trace, span, parent)
    return Ids(_valid(trace, 32), _valid(span, 16), parent and _valid(parent, 16))


def _valid(id: str, digits: int) -> str:
    """Streams do not promise ids in OTel's shape; any other stands for a hash of itself."""
    return id if re.fullmatch(f"[0-9a-f]{{{digits}}}", id) else derived_id(id, digits)
