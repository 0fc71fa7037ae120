"""Turns one conversation into the records of a stream."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

from shp_trace.core.identity import derived_id
from shp_trace.core.redaction import secrets_in
from shp_trace.readers.claude_code.children import STOPS, Child, children_of
from shp_trace.readers.claude_code.session import MAIN, Call, Place, Session
from shp_trace.readers.intake import Intake, Row, encode
from shp_trace.readers.records import MAX_COUNT

Positions = defaultdict[int, "count[int]"]
_HEX_ID = re.compile("[0-9a-f]{32}")
_PREVIEW_CHARS = 200
_STEP = 10**11  # More than any time in seconds, so that a flag outweighs a time.


class Recorder:
    def __init__(self, session: Session, intake: Intake, positions: Positions) -> None:
        self._session, self._intake, self._positions = session, intake, positions
        plain = session.id.replace("-", "").lower()
        self._trace = plain if _HEX_ID.fullmatch(plain) else derived_id(session.id, 32)
        self._spans = {key: self._span(f"agent:{key}") for key in session.threads}
        # A fork copies its original's history, which is most likely the one that ended first.
        ends = [
            thread.last.time.timestamp() for thread in session.threads.values() if thread.last.time
        ]
        self._preference = session.forked * _STEP + int(max(ends, default=0))

    def rows(self) -> Iterator[Row]:
        session = self._session
        if main := session.threads.get(MAIN):
            span = self._spans[MAIN]
            data = {"agent": "claude-code", "project": main.cwd, "prompt": main.prompt}
            yield self._row(main.first, "turn.start", span, None, data, has_text=True)
            yield self._row(main.last, "final", span, None, {})
        for child in children_of(session):
            yield from self._child(child)
        for id, call in session.calls.items():
            yield from self._call(id, call)
        for id in session.uses:
            yield from self._tool(id)

    def _child(self, child: Child) -> Iterator[Row]:
        span, parent = self._span(f"agent:{child.key}"), self._span(f"agent:{child.parent}")
        copy = (child.spawn_id, not (child.has_file or child.only_delegates))
        data = {"agent": child.name, "description": child.description, "prompt": child.prompt}
        yield self._row(child.start, "subagent.start", span, parent, data, copy, has_text=True)
        if child.end:
            cost = 0 if child.only_delegates else None
            ending = {"agent": child.name, "outcome": child.outcome, "costUSD": cost}
            yield self._row(child.end, "subagent.final", span, parent, ending, copy, has_text=True)

    def _call(self, id: str, call: Call) -> Iterator[Row]:
        # Fast mode has prices of its own, so it must not pass for the plain model.
        fast = "-fast" if call.usage.get("speed") == "fast" else ""
        parts = [(id, call.model and call.model + fast, call.usage)]
        steps = call.usage.get("iterations")
        for index, step in enumerate(steps if isinstance(steps, list) else ()):
            if isinstance(step, dict) and step.get("type") == "advisor_message":
                parts.append((f"{id}:advisor:{index}", step.get("model"), step))
        place = call.place
        for key, model, usage in parts:
            tokens = _tokens(usage)
            data = {"model": model, "provider": "anthropic", "responseId": key, **tokens}
            data |= {"finishReason": call.stop_reason} if call.stop_reason else {"incomplete": True}
            sound = all(type(n) is int and 0 <= n < MAX_COUNT for n in tokens.values())
            span, parent, copy = (
                self._span(key),
                self._spans[place.thread],
                (key, place.thread != MAIN),
            )
            yield self._row(place, "usage", span, parent, data, copy, has_text=not sound)

    def _tool(self, id: str) -> Iterator[Row]:
        use, result = self._session.uses[id], self._session.results.get(id)
        span, parent = self._span(id), self._spans[use.place.thread]
        copy, content = (id, use.place.thread != MAIN), self._intake.include_content
        data: dict[str, Any] = {"tool": use.name, "callId": id}
        denial = result.denial if result and result.denial not in STOPS else None
        asked = dict(data)
        if denial:
            reason = f"Claude Code denied the call ({denial})."
            asked |= {"policy": "denied", "code": denial.replace("-", "_"), "reason": reason}
        if content:
            asked["arguments"] = json.dumps(use.input, ensure_ascii=False)
        yield self._row(use.place, "tool.call", span, parent, asked, copy, has_text=content)
        if result:
            data |= {"executed": not denial, "failed": result.failed and not denial}
            if content:
                text = result.text if isinstance(result.text, str) else json.dumps(result.text)
                data["preview"] = secrets_in(text, set())[:_PREVIEW_CHARS]
            yield self._row(result.place, "tool.result", span, parent, data, copy, has_text=content)

    def _span(self, key: str) -> str:
        return derived_id(f"{self._trace}:{key}")

    def _row(
        self,
        place: Place,
        type: str,
        span: str,
        parent: str | None,
        data: dict[str, Any],
        copy: tuple[str | None, bool] = (None, False),
        has_text: bool = False,
    ) -> Row:
        """`copy` is what a copy in another conversation would share, and whether to prefer that."""
        record = {
            "timestamp": place.time and place.time.isoformat(),
            "type": type,
            "traceId": self._trace,
            "spanId": span,
            "parentSpanId": parent,
            "data": data,
        }
        if parent is None:
            record["runId"] = self._trace
        source, preference = place.source.source_id, self._preference + 2 * _STEP * copy[1]
        position = next(self._positions[source])
        row = Row(source, position, place.number, b"", place.line_hash, None, copy[0], preference)
        return self._intake.cleaned(record, row) if has_text else row._replace(text=encode(record))


def _tokens(usage: dict[str, Any]) -> dict[str, Any]:
    """Anthropic counts the cache apart from the input; we count it within."""
    if usage.get("input_tokens") is None:
        return {}
    split = usage.get("cache_creation")
    split = split if isinstance(split, dict) else {}
    short, long = (split.get(f"ephemeral_{life}_input_tokens") or 0 for life in ("5m", "1h"))
    fresh, reads = usage["input_tokens"], usage.get("cache_read_input_tokens") or 0
    writes = usage.get("cache_creation_input_tokens") or 0
    for part in (fresh, reads, writes, short, long):
        if type(part) not in (int, float) or part < 0:
            return {"promptTokens": part}  # Cleaning names the fault.
    writes = writes or short + long
    return {
        "promptTokens": fresh + reads + writes,
        "completionTokens": usage.get("output_tokens"),
        "cachedTokens": reads,
        "cacheWriteTokens": writes,
        "cacheWrite1hTokens": min(long, writes),
    }
