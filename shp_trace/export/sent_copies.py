"""Keeps `export` from sending a call of which an earlier run sent another copy.

Which copy counts depends on the files at hand, and those come and go. So the checkpoint keeps
what tells copies apart, and the model's own `duplicates` compares old records with new ones.
"""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack

import pyarrow as pa

from shp_trace.core import schema
from shp_trace.engine import catalog
from shp_trace.engine.duck import DuckEngine
from shp_trace.engine.model import Model
from shp_trace.engine.reading import Reading, scratch_database
from shp_trace.engine.scope import Scope
from shp_trace.engine.text import identifier, literal
from shp_trace.export.checkpoint import Checkpoint, Keyed
from shp_trace.export.spans import valid_ids

# Each keyed event, under the span that stands for it, and under its own: an earlier run may
# have sent that.
_KEYED = """
WITH keyed AS (
    SELECT
        k.copy_key, e.trace_id, e.span_id, d.kept_id,
        json_merge_patch('{{}}', to_json(struct_pack({columns}))) AS record
    FROM all_events e
    JOIN copy_keys k ON e.event_id = k.event_id
    LEFT JOIN duplicates d ON e.event_id = d.event_id
    -- Those keys tie whole runs together, and a checkpoint compares single records.
    WHERE NOT starts_with(k.copy_key, 'run ')
)
SELECT md5_number_lower(copy_key) >> 1, trace_id, span_id, record, kept_id IS NULL
FROM keyed
WHERE trace_id IS NOT NULL
UNION ALL
SELECT md5_number_lower(copy_key) >> 1, e.trace_id, e.span_id, k.record, TRUE
FROM all_events e
JOIN (SELECT * FROM keyed WHERE kept_id IS NOT NULL) k ON e.event_id = k.kept_id
WHERE e.trace_id IS NOT NULL
"""


def settle_copies(model: Model, checkpoint: Checkpoint) -> None:
    """Have the checkpoint count as sent each span that repeats one that was."""
    checkpoint.remember(_keyed(model))
    with ExitStack() as stack:
        engine = None
        for suspects in checkpoint.suspects():
            engine = engine or DuckEngine(scratch_database(Reading(), stack)[0])
            _add(engine, suspects)
        if engine:
            Model(engine, Scope(), model.prices).build(["duplicates"])
            checkpoint.count_as_sent(_repeats(engine))


def _keyed(model: Model) -> Iterator[Keyed]:
    columns = ", ".join(f"{name} := e.{name}" for name in map(identifier, _compared()))
    for batch in model.engine.batches(model.prepare(_KEYED.format(columns=columns))):
        for key, trace, span, record, counts in zip(*(c.to_pylist() for c in batch), strict=True):
            yield Keyed(key, valid_ids(trace, span or "", ""), record, counts)


def _add(engine: DuckEngine, suspects: list[tuple[int, str, bytes | None, int]]) -> None:
    layout = {"event_id": pa.int64(), "record": pa.string(), "due": pa.binary(), "sent": pa.int8()}
    engine.put("more", pa.table(list(zip(*suspects, strict=True)), schema=pa.schema(layout)))
    types = {name: field.type for name, field in schema.COLUMNS.items() if name != "event_id"}
    structure = literal(json.dumps(types | {"format": schema.TEXT}))
    rows = f"SELECT event_id, due, sent, unnest(from_json(record, {structure})) FROM more"
    engine.db.execute(f"CREATE TABLE IF NOT EXISTS all_events AS {rows} LIMIT 0")
    engine.db.execute(f"INSERT INTO all_events {rows}")


def _repeats(engine: DuckEngine) -> Iterator[bytes]:
    # The copy that an event repeats may itself repeat another.
    linked = """WITH RECURSIVE links AS (
            SELECT event_id AS one, kept_id AS other FROM duplicates
            UNION ALL SELECT kept_id, event_id FROM duplicates
        ), sent AS (
            SELECT event_id FROM all_events WHERE sent = 1
            UNION SELECT other FROM links JOIN sent ON one = sent.event_id
        )
        SELECT DISTINCT due FROM all_events SEMI JOIN sent USING (event_id) WHERE due IS NOT NULL"""
    for batch in engine.batches(linked):
        yield from batch["due"].to_pylist()


def _compared() -> list[str]:
    """List the columns that the SQL behind `duplicates` names, which are all that is kept."""
    queries, words, due = catalog.folder("model"), set[str](), {"duplicates"}
    while due:
        named = set(catalog.words(re.sub("--.*", "", queries[due.pop()].sql)))
        due |= (named - words) & queries.keys()
        words |= named
    return [name for name in [*schema.COLUMNS, "format"] if name in words and name != "event_id"]
