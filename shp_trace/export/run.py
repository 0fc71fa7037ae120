"""One run of `export`: which spans go, which wait, and what the checkpoint keeps of them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shp_trace.core.identity import timestamp
from shp_trace.core.json import to_json
from shp_trace.core.schema import METADATA, SCHEMA_VERSION
from shp_trace.engine.model import Model
from shp_trace.export.checkpoint import Checkpoint
from shp_trace.export.sender import Sender
from shp_trace.export.sent_copies import settle_copies
from shp_trace.export.spans import encoded_spans
from shp_trace.otel.mappings import Mapping
from shp_trace.otel.span import Ids

_ENVELOPE = {
    "sequence": "sequence",
    "type": "type",
    "traceId": "trace_id",
    "spanId": "span_id",
    "parentSpanId": "parent_span_id",
    "runId": "run_id",
    "turnId": "turn_id",
    "treeId": "tree_id",
    "parentRunId": "parent_run_id",
}

# All of a tree that is still at work is kept: its later spans need their agents' records.
_OPEN_RECORDS = """
SELECT r.* FROM all_records r
SEMI JOIN waiting_traces w ON r.trace_id = w.trace_id
WHERE r.format IN (SELECT format FROM formats WHERE appendable) AND r.time_ns IS NOT NULL
ORDER BY r.event_id
"""

# A program may log a reply while it streams, and raise its count until the agent does more.
_STILL_STREAMING = """
WITH doubted AS (
    SELECT e.trace_id, e.span_id, e.parent_span_id, e.time_ns, e.source_id, e.line
    FROM all_records e
    SEMI JOIN formats f ON e.format = f.format AND NOT f.appendable AND NOT f.scattered
    WHERE e.type = 'usage' AND e.incomplete
),
latest AS (
    SELECT
        trace_id, CASE WHEN type = 'subagent.final' THEN span_id ELSE parent_span_id END AS agent,
        max(time_ns) FILTER (type <> 'subagent.final') AS time_ns,
        bool_or(type = 'subagent.final') AS ended
    FROM all_records
    WHERE type IN ('usage', 'tool.result', 'subagent.final')
        AND trace_id IN (SELECT trace_id FROM doubted)
    GROUP BY ALL
)
SELECT d.trace_id, d.span_id
FROM doubted d
JOIN latest l ON d.trace_id = l.trace_id AND d.parent_span_id = l.agent
WHERE d.time_ns >= l.time_ns AND (NOT l.ended OR EXISTS (
    -- Files that are being copied may show a child's end before its own last lines.
    SELECT 1 FROM read_problems p WHERE p.skipped AND p.source_id = d.source_id AND p.line > d.line
))
UNION ALL
-- What it prints has its counts only in the result.
SELECT e.trace_id, e.span_id
FROM all_records e
SEMI JOIN formats f ON e.format = f.format AND f.stands_in
WHERE e.type = 'usage' AND e.incomplete
"""


@dataclass
class Export:
    model: Model
    mapping: Mapping
    sender: Sender[Ids]
    checkpoint: Checkpoint | None
    include_content: bool
    send_unfinished: bool

    def run(self, advance: Callable[[int], None]) -> None:
        """Send what is due. The sender's `delivery` then accounts for every span."""
        waiting: set[str] = set()
        delivery, encoding = self.sender.delivery, self.sender.encoding
        streaming: set[tuple[str, str]] = set()
        if self.checkpoint:
            settle_copies(self.model, self.checkpoint)
            streaming = {(r["trace_id"], r["span_id"]) for r in self.model.rows(_STILL_STREAMING)}
        resumable = bool(self.checkpoint)
        for spans in encoded_spans(
            self.model, self.mapping, encoding, self.include_content, resumable=resumable
        ):
            for ids, encoded, settled in spans.each():
                advance(1)
                if self.checkpoint and self.checkpoint.was_sent(ids):
                    delivery.already_sent += 1
                elif self._waits(settled and (ids.trace, ids.span) not in streaming):
                    delivery.waiting += 1
                    waiting.add(ids.trace)
                else:
                    self.sender.add(ids, encoded)
        self.sender.flush()
        if self.checkpoint:
            if rejected := self.checkpoint.rejected_before:
                delivery.already_sent -= rejected
                delivery.fail(rejected, "rejected in an earlier run, and not sent again")
            self._keep(self.checkpoint, waiting)

    def _waits(self, settled: bool) -> bool:
        # With no checkpoint, no later run would know to send it.
        return bool(self.checkpoint) and not (settled or self.send_unfinished)

    def _keep(self, checkpoint: Checkpoint, waiting: set[str]) -> None:
        traces = pa.table({"trace_id": pa.array(sorted(waiting), pa.string())})
        self.model.engine.put("waiting_traces", traces)
        batches = self.model.engine.batches(self.model.prepare(_OPEN_RECORDS))
        lines = (_line(row) for batch in batches for row in batch.to_pylist())
        complete = not self.sender.delivery.undelivered and self.model.scope.is_whole
        checkpoint.keep_open_records(lines, forget_others=complete)


def _line(row: dict[str, Any]) -> str:
    envelope = {name: row[column] for name, column in _ENVELOPE.items()}
    data = {name: value for name, value in json.loads(row["data"]).items() if name in METADATA}
    time = timestamp(row["time_ns"])
    return to_json({"schemaVersion": SCHEMA_VERSION, "timestamp": time, **envelope, "data": data})
