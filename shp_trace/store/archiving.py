"""Writes one batch to an archive."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shp_trace.core.errors import InputError
from shp_trace.engine.batches import POSITION_BITS
from shp_trace.engine.duck import DuckEngine, worded
from shp_trace.engine.reading import Reading, read_logs, require_records, scratch_database
from shp_trace.engine.text import literal
from shp_trace.store import growth
from shp_trace.store.archive import MARKER, NO_DAY, Archive
from shp_trace.store.ingest import Added, logs_to_keep, problem_notes
from shp_trace.store.migrate import FORMAT_VERSION

_DAY = f"coalesce(strftime(make_timestamp(time_ns // 1000), '%Y-%m-%d'), '{NO_DAY}')"
_OWN_FOLDERS = {"batches", "events", "traces", MARKER}


def write_archive(
    names: Sequence[str], to: str, labels: Mapping[str, str], reading: Reading
) -> Added:
    with ExitStack() as stack, worded():
        db, scratch = scratch_database(reading, stack)
        engine, inputs, archive = DuckEngine(db), logs_to_keep(names, scratch), Archive.at(to)
        if not archive.exists(MARKER) and set(archive.listing("")) - _OWN_FOLDERS:
            raise InputError(f"{archive.name} holds other files. An archive needs its own folder.")
        version = archive.check_version() if archive.exists(MARKER) else None
        plan = growth.plan(inputs.sources, archive.segments)
        sources = [change.source for change in plan.to_read]
        for nth, source in enumerate(sources):
            source.source_id = nth
        loader = read_logs(db, sources, reading)
        loader.finish(sources, labels)
        if not archive.segments:
            require_records(db)
        if sources and version != FORMAT_VERSION:
            with archive.writing(MARKER) as out:
                out.write(json.dumps({"format_version": FORMAT_VERSION}).encode())
        reading.progress.step("Writing the archive")
        events = _write_batch(archive, engine, plan.to_read) if sources else 0
        notes = problem_notes(engine) + inputs.notes() + loader.notes
        return Added(len(sources), len(plan.unchanged), events, notes)


def _write_batch(archive: Archive, engine: DuckEngine, changes: list[growth.Change]) -> int:
    segments = {each["segment"]: each for each in reversed(list(_segments(engine, changes)))}
    batch = _key(*sorted(segments))
    ids = {"segment": list(segments), "source_id": [s.pop("source_id") for s in segments.values()]}
    engine.put("segments", pa.table(ids))
    engine.define(
        "batch_events",
        f"SELECT {_DAY} AS day, {literal(batch)} AS batch, segment, "
        f"event_id % {2**POSITION_BITS} AS position, e.* EXCLUDE (event_id, source_id) "
        "FROM read_events e JOIN segments USING (source_id)",
        keep=False,
    )
    days, events = [], 0
    for day, parts in groupby(_by_day(engine), itemgetter(0)):
        days.append(day)
        with archive.writing(f"events/day={day}/{batch}.parquet") as out, ExitStack() as stack:
            writer = None
            for _, part in parts:
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(out, part.schema, compression="zstd")
                )
                writer.write_batch(part)
                events += part.num_rows
    traces = engine.table(
        "SELECT coalesce(trace_id, '') AS trace_id, day, min(time_ns) AS first_ns, "
        "max(time_ns) AS last_ns FROM batch_events GROUP BY ALL"
    )
    with archive.writing(f"traces/{batch}.parquet") as out:
        pq.write_table(traces, out)
    listed = [{**each, "batch": batch} for each in segments.values()]
    with archive.writing(f"batches/{batch}.json") as out:
        out.write(json.dumps({"batch": batch, "days": days, "segments": listed}).encode())
    return events


def _segments(engine: DuckEngine, changes: list[growth.Change]) -> Iterator[dict[str, Any]]:
    problems = defaultdict(list)
    for problem in engine.table("FROM read_problems ORDER BY line").to_pylist():
        problems[problem.pop("source_id")].append(problem)
    rows = engine.table("FROM read_sources ORDER BY source_id").to_pylist()
    # A conversation's records depend on all its files, so each segment is named by them all.
    families = defaultdict(list)
    for change, row in zip(changes, rows, strict=True):
        families[change.source.group].append(row["sha256"])
    family_keys = {
        session: _key(*sorted(hashes)) for session, hashes in families.items() if session
    }
    for change, row in zip(changes, rows, strict=True):
        earlier, resume = change.earlier or {}, change.source.resume
        family = family_keys.get(change.source.group or "", "")
        if not (row["project"] or row["principal"] or row["labels"]):
            row |= {name: earlier.get(name) for name in ("project", "principal", "labels")}
        yield {
            **row,
            **change.marks,
            "segment": _key(row["sha256"], earlier.get("segment", ""), family),
            "continues": earlier.get("segment") if resume else None,
            "replaces": None if resume else earlier.get("segment"),
            "problems": problems[row["source_id"]],
        }


def _by_day(engine: DuckEngine) -> Iterator[tuple[str, pa.RecordBatch]]:
    for batch in engine.batches("FROM batch_events ORDER BY day, segment, position"):
        start = 0
        for run in pc.value_counts(batch["day"]).to_pylist():
            yield run["values"], batch.slice(start, run["counts"]).drop_columns("day")
            start += run["counts"]


def _key(*parts: str) -> str:
    return hashlib.sha256(":".join(parts).encode()).hexdigest()[:32]
