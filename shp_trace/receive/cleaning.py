"""Takes content and secrets out of a request, in place. `readers.traces.kept` says what stays."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from shp_trace.core.redaction import RedactionPolicy
from shp_trace.readers.traces import kept
from shp_trace.readers.traces.kept import Keep
from shp_trace.receive.requests import TRACES, Refused, Signal, not_protobuf

_redact = RedactionPolicy().redact
_SCALARS = ("int_value", "double_value", "bool_value")
# Looking up a member of an enum is slow, and these are asked for with each attribute.
_NOTHING, _NUMBER, _PARTS = Keep.NOTHING, Keep.NUMBER, Keep.PARTS
_SHORT = 512  # Bytes. A longer attribute seldom comes twice.
_MOST_VERDICTS = 4096
_MOST_DEPTH = 30  # Protobuf reads 100 nested messages, and each level of a value takes up to 3.

Verdict = tuple[bytes | None, bool, tuple[str, Any]]
"""What stays of an attribute, whether parts of it do, and its key and value for finding them."""


class _Verdicts(dict[bytes, Verdict]):
    """Remembers those of short attributes. A plain lookup costs a fraction of `lru_cache`'s."""

    def __init__(self, judge: Callable[[bytes], Verdict]) -> None:
        self._judge = judge

    def __missing__(self, raw: bytes) -> Verdict:
        verdict = self._judge(raw)
        if len(raw) < _SHORT:
            if len(self) >= _MOST_VERDICTS:
                self.clear()
            self[raw] = verdict
        return verdict


class Cleaner:
    def __init__(self, include_content: bool, also_kept: Iterable[str] = ()) -> None:
        self._include_content, self._also_kept = include_content, tuple(also_kept)
        self._rule = lru_cache(maxsize=4096)(self._rule_for)
        self._verdicts = _Verdicts(self._judge)

    def clean(self, signal: Signal, message: Any) -> int:
        """Give the number of spans or log records in a shallow message."""
        try:
            return self._clean(signal, message)
        except DecodeError:
            raise not_protobuf(signal) from None

    def _clean(self, signal: Signal, message: Any) -> int:
        count, clean_item = 0, self._span if signal is TRACES else self._log_record
        resources = getattr(message, signal.resources)
        for at in reversed(range(len(resources))):
            before, group = count, resources[at]
            _redact_fields(group, "schema_url")
            group.resource.ClearField("entity_refs")
            self._attributes(group.resource)
            for scoped in getattr(group, signal.scopes):
                _redact_fields(scoped, "schema_url")
                _redact_fields(scoped.scope, "name", "version")
                self._attributes(scoped.scope)
                for item in getattr(scoped, signal.items):
                    clean_item(item)
                    count += 1
            if count == before:  # A file is known by its first item.
                del resources[at]
        return count

    def _rule_for(self, key: str) -> Keep:
        if _redact(key) != key:
            return Keep.NOTHING
        if self._include_content or any(fnmatchcase(key, glob) for glob in self._also_kept):
            return Keep.WHOLE
        return kept.rule_for(key)

    def _span(self, span: Any) -> None:
        _redact_fields(span, "name")
        self._attributes(span, span.name)
        if span.trace_state:
            self._trace_state(span)
        if text := span.status.message:
            span.status.message = _redact(text if self._include_content else kept.cause_in(text))
        for event in span.events:
            name = event.name
            event.name = _redact(name if self._include_content else kept.event_in(name))
            self._attributes(event)
        for link in span.links:
            self._trace_state(link)
            self._attributes(link)

    def _trace_state(self, holder: Any) -> None:
        holder.trace_state = _redact(holder.trace_state) if self._include_content else ""

    def _log_record(self, record: Any) -> None:
        _redact_fields(record, "severity_text", "event_name")
        self._attributes(record, record.event_name or record.body.string_value)
        if self._include_content or kept.is_event(record.body.string_value):
            _redact_value(record.body)
        else:
            record.ClearField("body")

    def _attributes(self, holder: Any, name: str = "") -> None:
        if not (attributes := holder.attributes):
            return
        left, has_parts, pairs = zip(*map(self._verdicts.__getitem__, attributes[:]), strict=True)
        del attributes[:]
        attributes.extend(filter(None, left))
        if any(has_parts):
            for key, text in kept.parts_of(name, dict(pairs)).items():
                if self._rule(key) is not _NOTHING:
                    (pair := KeyValue(key=key)).value.string_value = text
                    attributes.append(pair.SerializeToString())

    def _judge(self, raw: bytes) -> Verdict:
        pair = KeyValue.FromString(raw)
        if (rule := self._rule(key := pair.key)) is _NOTHING:
            return None, False, (key, None)
        value = pair.value
        if rule is _PARTS:
            return None, True, (key, value.string_value or _plain(value))
        if rule is _NUMBER and not _is_number(value):
            return None, False, (key, None)
        pair.DiscardUnknownFields()
        _redact_value(value)
        return pair.SerializeToString(), False, (key, value.string_value or _plain(value))


def _texts(attributes: Any) -> dict[str, Any]:
    return {pair.key: pair.value.string_value or _plain(pair.value) for pair in attributes}


def _plain(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "kvlist_value":
        return _texts(value.kvlist_value.values)
    if kind == "array_value":
        return [_plain(item) for item in value.array_value.values]
    return getattr(value, kind) if kind and kind != "bytes_value" else None


def _is_number(value: Any) -> bool:
    return value.WhichOneof("value") in _SCALARS or kept.is_numeral(value.string_value)


def _redact_fields(message: Any, *names: str) -> None:
    for name in names:
        text = getattr(message, name)
        if text and (redacted := _redact(text)) != text:
            setattr(message, name, redacted)


def _redact_value(value: Any, depth: int = 0) -> None:
    if text := value.string_value:
        if (redacted := _redact(text)) != text:
            value.string_value = redacted
        return
    if depth > _MOST_DEPTH:
        raise Refused(400, f"A value may be nested {_MOST_DEPTH} deep.")
    kind = value.WhichOneof("value")
    if kind == "array_value":
        for item in value.array_value.values:
            _redact_value(item, depth + 1)
    elif kind == "kvlist_value":
        for pair in value.kvlist_value.values:
            _redact_fields(pair, "key")
            _redact_value(pair.value, depth + 1)
    elif kind == "bytes_value":
        value.bytes_value = _redact(value.bytes_value.decode("latin-1")).encode("latin-1")
