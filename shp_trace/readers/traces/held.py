"""A span as it waits for the rest of its trace, which may be in another file or another run."""

import json

import msgspec
from msgspec import Struct

from shp_trace.core.identity import timestamp
from shp_trace.core.redaction import secrets_in
from shp_trace.core.schema import WIRE_NAMES
from shp_trace.readers.decoding import BadLine, encode
from shp_trace.readers.protocol import Part
from shp_trace.readers.stream import records
from shp_trace.readers.traces import own
from shp_trace.readers.traces.facts import OTHER, TOOL
from shp_trace.readers.traces.reading import Problems, Reading, read_call, read_span
from shp_trace.readers.traces.span import MISSHAPEN, Json, Span
from shp_trace.readers.traces.usage import BadNumber

_COLUMN_OF = {wire: column for column, wire in WIRE_NAMES.items()}


class Held(Struct, omit_defaults=True, gc=False):
    trace: str
    id: str
    parent: str | None
    start_ns: int
    end_ns: int
    reading: Reading
    failed: bool = False
    service: str | None = None
    secrets: tuple[str, ...] = ()
    own: list[Json] | None = None
    """The records of a span that we or ShellPilot wrote."""


_decode = msgspec.json.Decoder(Held).decode
_encode = msgspec.json.Encoder().encode


class Holder:
    """Keeps of each span what the question wants."""

    def __init__(self, wanted: frozenset[Part]) -> None:
        self._content, self._accesses = "content" in wanted, "accesses" in wanted
        self._secrets = self._content or "hashes" in wanted

    def part(self, span: Span, problems: Problems) -> tuple[bytes, Held]:
        """Give it as JSON too. Raises `BadLine` for a span of which nothing can be kept."""
        try:
            held = self._held(span, problems)
            try:
                return _encode(held), held
            except UnicodeEncodeError:
                text = encode(msgspec.to_builtins(held))
                return text, _decode(text)
        except BadNumber as fault:
            raise BadLine(*fault.args) from None
        except MISSHAPEN:
            raise BadLine("bad_span", f"span {span.id} is not laid out as OTLP") from None

    def _held(self, span: Span, problems: Problems) -> Held:
        found: set[str] = set()
        redacted = secrets_in(span.attributes, found) if self._secrets else span.attributes
        if own.is_ours(span.name, span.attributes):
            reading, made = Reading(OTHER), self._records(span, redacted, problems)
        else:
            # Redaction may break the JSON in an attribute, so it is the reading that is redacted.
            reading, made = read_span(span, self._content, self._accesses, problems), None
            if found or (self._secrets and reading.role == TOOL):
                plain = json.loads(encode(msgspec.to_builtins(reading)))
                reading = msgspec.convert(secrets_in(plain, found), Reading)
        start, failed = span.start_ns or span.end_ns, span.error is not None
        held = Held(span.trace, span.id, span.parent, start, span.end_ns, reading, failed)
        held.service, held.own = span.service, made
        if span.remote:
            reading.remote = True
        if found:
            held.secrets = tuple(sorted(found))
        return held

    def _records(self, span: Span, attributes: Json, problems: Problems) -> list[Json]:
        ids = {"traceId": span.trace, "spanId": span.id, "parentSpanId": span.parent}
        classified, made = span.name not in own.SHELLPILOTS, []
        recovered = own.recover(span.name, attributes, span.events(), span.start_ns, span.end_ns)
        for type, time_ns, data, envelope in recovered:
            record = {
                **envelope,
                "type": type,
                "timestamp": timestamp(time_ns),
                **ids,
                "data": data,
            }
            kept, faults, _ = records.clean(record, self._content, classified=classified)
            made.append(kept)
            problems += faults
        return made


def held_in(part: str) -> Held:
    held = _decode(part)
    if said := held.reading.call:
        # Version 1 held a call as the fields of a record.
        read_call(held.reading, {_COLUMN_OF[wire]: value for wire, value in said.items()}, [])
    return held
