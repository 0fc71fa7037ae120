"""Turns a model's records into spans, one at a time."""

import re
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain
from typing import Any

import msgspec

from shp_trace.core.identity import derived_id
from shp_trace.core.text import counted
from shp_trace.engine.model import Model
from shp_trace.engine.text import fill
from shp_trace.otel.genai import SHAPES
from shp_trace.otel.span import Facts, Ids, Record


class _Known(msgspec.Struct, array_like=True, gc=False):
    agent: str | None
    outcome: str | None
    code: str | None
    basis: str | None
    usd: float | None
    unknown_max_usd: float | None
    in_open_turn: bool


class _Row(msgspec.Struct, array_like=True, gc=False):
    trace: str
    span: str
    parent: str
    type: str
    time_ns: int
    data: dict[str, Any]
    ids: tuple[str | None, ...]
    known: _Known | None = None


class Gathered(msgspec.Struct, gc=False):
    """All that a mapping needs for one span. It is `settled` once nothing in it can change."""

    ids: Ids
    records: list[Record]
    facts: Facts
    settled: bool


_decode = msgspec.json.Decoder(list[_Row]).decode
_is_valid = re.compile("[0-9a-f]{32}:[0-9a-f]{16}:(?:[0-9a-f]{16})?").fullmatch
_NOTHING = _Known(None, None, None, None, None, None, False)


def gathered_spans(
    model: Model, grouping: str = "by_call", *, resumable: bool = False
) -> Iterator[Gathered]:
    """Give the spans of every tree in scope, in order of their start.

    `resumable` says that a later run will send what the logs grow by.
    """
    return chain.from_iterable(map(spans_in, pieces_of(model, grouping, resumable)))


def pieces_of(model: Model, grouping: str = "by_call", resumable: bool = False) -> Iterator[str]:
    """Give the records as JSON arrays, each of whole spans."""
    model.engine.define("carried", _prepared(model, "carried", resumable=resumable), keep=True)
    held: list[str] = []
    whole = 0  # The records after this many are of a span that may go on in the next batch.
    for batch in model.engine.batches(_prepared(model, grouping, "records")):
        if whole:
            yield f"[{','.join(held[:whole])}]"
            del held[:whole]
        spans = batch["span"].to_pylist()
        last = spans.index(spans[-1]) if spans else 0
        whole = last and len(held) + last
        held += batch["record"].to_pylist()
    yield f"[{','.join(held)}]"


def _prepared(model: Model, *names: str, **values: bool) -> str:
    text = "".join((files(__package__) / f"{name}.sql").read_text("utf-8") for name in names)
    if model.scope.is_whole:
        text = text.replace("SELECT trace_id FROM trees_in_scope", "NULL")
    return model.prepare(fill(text, whole=model.scope.is_whole, **values))


def spans_in(piece: str) -> Iterator[Gathered]:
    first: _Row | None = None
    records: list[Record] = []
    known = _NOTHING
    for row in _decode(piece):
        if first is None or row.span != first.span or row.trace != first.trace:
            if first:
                yield _gathered(first, records, known)
            first, records, known = row, [], _NOTHING
        records.append(Record(row.type, row.time_ns, row.data, *row.ids))
        known = row.known or known
    if first:
        yield _gathered(first, records, known)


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


def _gathered(first: _Row, records: list[Record], known: _Known) -> Gathered:
    ids = valid_ids(first.trace, first.span, first.parent)
    unfinished = known.outcome == "unfinished" if known.outcome else not _has_ended(records)
    facts = Facts(
        known.agent, known.outcome, known.code, known.basis, known.usd, known.unknown_max_usd
    )
    facts.unfinished = unfinished
    return Gathered(ids, records, facts, not (unfinished or known.in_open_turn))


def _has_ended(records: list[Record]) -> bool:
    shape = None
    for record in reversed(records):
        shape = SHAPES.get(record.type, shape)
        if record.type == "error" or (shape and record.type == shape.closed_by):
            return True
    return shape is None or shape.closed_by == "mcp.request"


def _valid(id: str, digits: int) -> str:
    """Streams do not promise ids in OTel's shape; any other stands for a hash of itself."""
    return id if re.fullmatch(f"[0-9a-f]{{{digits}}}", id) else derived_id(id, digits)
