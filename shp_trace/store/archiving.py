"""Writes one batch to an archive."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shp_trace.core.errors import InputError
from shp_trace.core.version import __version__
from shp_trace.engine.batches import POSITION_BITS
from shp_trace.engine.duck import DuckEngine, worded
from shp_trace.engine.reading import Reading, read_logs, require_records, scratch_database
from shp_trace.store import copies, growth, unread
from shp_trace.store.archive import MARKER, Archive
from shp_trace.store.days import DAY, keys_index, traces_index
from shp_trace.store.ingest import Added, logs_to_keep, problem_notes
from shp_trace.store.layout import model_hash
from shp_trace.store.migrate import FORMAT_VERSION

_OWN_FOLDERS = {"batches", "events", "keys", "parts", "traces", unread.FOLDER, MARKER}


def write_archive(
    names: Sequence[str],
    to: str,
    labels: Mapping[str, str],
    reading: Reading,
    *,
    reread: bool = False,
) -> Added:
    with ExitStack() as stack, worded():
        db, scratch = scratch_database(reading, stack)
        engine, inputs, archive = (
            DuckEngine(db),
            logs_to_keep(names, scratch, reading),
            Archive.at(to),
        )
        if not archive.exists(MARKER) and set(archive.listing("")) - _OWN_FOLDERS:
            raise InputError(f"{archive.name} holds other files. An archive needs its own folder.")
        version = archive.check_version() if archive.exists(MARKER) else None
        plan = growth.plan(inputs.sources, archive.segments, reread)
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
        events = _write_batch(archive, engine, plan.to_read, reading) if sources else 0
        unread.note_in_archive(archive, unread.Found(inputs, names if reread else ()))
        notes = problem_notes(engine) + inputs.notes() + loader.notes + plan.notes()
        return Added(len(sources), len(plan.unchanged), events, notes)


def _write_batch(
    archive: Archive, engine: DuckEngine, changes: list[growth.Change], reading: Reading
) -> int:
    segments = list(_segments(engine, changes))
    # All that decides the files' content, so that two writers of one batch write the same.
    names = sorted(f"{each['segment']}:{each['file']}" for each in segments)
    batch = _key(*names, model_hash(), __version__, str(reading.include_content))
    ids = [{"source_id": s.pop("source_id"), "segment": s["segment"]} for s in segments]
    engine.put("segments", pa.Table.from_pylist([{"batch": batch, **each} for each in ids]))
    engine.define("batch_events", "FROM read_events JOIN segments USING (source_id)", keep=False)
    days, events = _write_events(archive, engine, batch)
    queries = {
        f"traces/{batch}": f"{traces_index('batch_events')} ORDER BY ALL",
        f"keys/{batch}": f"{keys_index('batch_events')} ORDER BY ALL",
    }
    if has_parts := bool(engine.table("FROM held_spans LIMIT 1")):
        parts = "FROM held_spans JOIN segments USING (source_id)"
        queries[f"parts/{batch}"] = (
            f"SELECT * EXCLUDE (source_id) {parts} ORDER BY trace_id, segment, position"
        )
        queries[f"parts/{batch}.traces"] = (
            f"SELECT DISTINCT trace_id, batch, segment {parts} ORDER BY ALL"
        )
    for name, sql in queries.items():
        layout = engine.table(f"FROM ({sql}) LIMIT 0").schema
        _write_rows(archive, f"{name}.parquet", layout, engine.batches(sql))
    keys = copies.keys_of("batch_events")
    manifest = {
        "batch": batch,
        "days": days,
        "keys": copies.definition(),
        "unledgered": bool(engine.table(f"FROM {keys} WHERE NOT ledgered LIMIT 1")),
        "parts": has_parts,
        "content": reading.include_content,
        "segments": [{**each, "batch": batch} for each in segments],
    }
    with archive.writing(f"batches/{batch}.json") as out:
        out.write(json.dumps(manifest).encode())
    return events


def _write_events(archive: Archive, engine: DuckEngine, batch: str) -> tuple[list[str], int]:
    """Give the days that were written, and the number of events."""
    engine.define(
        "archived_events",
        f"SELECT {DAY} AS day, event_id % {2**POSITION_BITS} AS position, "
        "* EXCLUDE (event_id, source_id) FROM batch_events",
        keep=False,
    )
    layout = engine.table("SELECT * EXCLUDE (day) FROM archived_events LIMIT 0").schema
    days, events = [], 0
    for day, parts in groupby(_by_day(engine), itemgetter(0)):
        days.append(day)
        path = f"events/day={day}/{batch}.parquet"
        events += _write_rows(archive, path, layout, (part for _, part in parts))
    return days, events


def _write_rows(
    archive: Archive, path: str, layout: pa.Schema, rows: Iterable[pa.RecordBatch]
) -> int:
    written = 0
    with archive.writing(path) as out, pq.ParquetWriter(out, layout, compression="zstd") as writer:
        for part in rows:
            writer.write_batch(part)
            written += part.num_rows
    return written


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
    twins: Counter[str] = Counter()
    for change, row in zip(changes, rows, strict=True):
        earlier, resume = change.earlier or {}, change.source.resume
        family = family_keys.get(change.source.group or "", "")
        if not (row["project"] or row["principal"] or row["labels"]):
            row |= {name: earlier.get(name) for name in ("project", "principal", "labels")}
        segment = _key(row["sha256"], earlier.get("segment", ""), family)
        # Both of two equal files are kept, since a reader may place a record in either.
        twins[segment] += 1
        yield {
            **row,
            **change.marks,
            "segment": segment if twins[segment] == 1 else _key(segment, str(twins[segment])),
            "continues": earlier.get("segment") if resume else None,
            "replaces": None if resume else earlier.get("segment"),
            "problems": problems[row["source_id"]],
        }


def _by_day(engine: DuckEngine) -> Iterator[tuple[str, pa.RecordBatch]]:
    for batch in engine.batches("FROM archived_events ORDER BY day, segment, position"):
        start = 0
        for run in pc.value_counts(batch["day"]).to_pylist():
            yield run["values"], batch.slice(start, run["counts"]).drop_columns("day")
            start += run["counts"]


def _key(*parts: str) -> str:
    return hashlib.sha256(":".join(parts).encode()).hexdigest()[:32]
