"""Fills a shallow message from OTLP/JSON.

Protobuf's own parser would take ids in hex for base64, with no error, and it is slow. So ids and
the commonest values are set here, and it gets the rest.
"""

import re
from functools import cache, lru_cache
from math import isfinite
from types import GenericAlias
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import ParseDict
from msgspec import Raw, Struct, defstruct
from msgspec.json import decode
from msgspec.structs import asdict
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

_ID_DIGITS = {"trace_id": 32, "span_id": 16, "parent_span_id": 16}
_SHORT = 512  # Bytes. A longer attribute seldom comes twice.
_HEX = re.compile("[0-9a-fA-F]*")
_TEXT = FieldDescriptor.TYPE_STRING
_INTEGERS = (FieldDescriptor.TYPE_FIXED64, FieldDescriptor.TYPE_FIXED32, FieldDescriptor.TYPE_ENUM)
_NESTED = set(
    "resource_spans scope_spans spans events links resource_logs scope_logs log_records".split()
)


@cache
def outline_of(descriptor: Any) -> type[Struct]:
    """Give the type of a message with only the standard's keys, which leaves attributes as JSON."""
    fields = []
    for field in descriptor.fields:
        kind: Any = list[Raw] if field.name == "attributes" else Any
        if field.name in _NESTED:
            kind = GenericAlias(list, outline_of(field.message_type))
        fields.append((field.json_name, kind, None))
    return defstruct(descriptor.name, fields, forbid_unknown_fields=True, gc=False)


def fill(message: Any, given: dict[str, Any] | Struct) -> None:
    fields, rest = _fields(message.DESCRIPTOR), {}
    for key, value in (asdict(given) if isinstance(given, Struct) else given).items():
        if value is None or key not in fields:
            continue
        name, type = fields[key]
        if type == _TEXT and isinstance(value, str):
            setattr(message, name, value)
        elif type in _INTEGERS and str(value).isdecimal():
            setattr(message, name, int(value))
        elif name in _ID_DIGITS and len(str(value)) <= _ID_DIGITS[name] and _HEX.fullmatch(value):
            setattr(message, name, bytes.fromhex(value and value.zfill(_ID_DIGITS[name])))
        elif name == "attributes":
            # ShellPilot writes a list of one as that one.
            pairs = [value] if isinstance(value, dict) else value
            convert: Any = _written if isinstance(given, Struct) else _attribute
            message.attributes.extend(map(convert, pairs))
        elif name in _NESTED:
            for item in value:
                fill(getattr(message, name).add(), item)
        elif name in ("resource", "scope", "status"):
            getattr(message, name).SetInParent()
            fill(getattr(message, name), value)
        else:
            rest[key] = value
    if rest:
        ParseDict(rest, message, ignore_unknown_fields=True)


@cache
def _fields(descriptor: Any) -> dict[str, tuple[str, int]]:
    return {key: (f.name, f.type) for f in descriptor.fields for key in (f.name, f.json_name)}


def _written(raw: Raw) -> bytes:
    return _short(bytes(raw)) if len(raw) < _SHORT else _attribute(decode(raw))


@lru_cache(4096)
def _short(text: bytes) -> bytes:
    return _attribute(decode(text))


def _attribute(given: dict[str, Any]) -> bytes:
    pair = KeyValue(key=given.get("key") or "")
    _set_value(pair.value, given.get("value") or {})
    return pair.SerializeToString()


def _set_value(value: AnyValue, given: dict[str, Any]) -> None:
    if type(text := given.get("stringValue")) is str:
        value.string_value = text
    elif str(number := given.get("intValue", "")).isdecimal():
        value.int_value = int(number)
    elif len(given) == 1 and type(flag := given.get("boolValue")) is bool:
        value.bool_value = flag
    elif len(given) == 1 and type(real := given.get("doubleValue")) is float and isfinite(real):
        value.double_value = real
    elif len(given) == 1 and (texts := _texts_in(given.get("arrayValue"))):
        for text in texts:
            value.array_value.values.add(string_value=text)
    else:
        ParseDict(given, value, ignore_unknown_fields=True)


def _texts_in(array: Any) -> list[Any]:
    """Give none unless it is a list of texts and nothing else."""
    try:
        texts = [item["stringValue"] if len(item) == 1 else None for item in array["values"]]
    except (LookupError, TypeError):
        return []
    return texts if set(map(type, texts)) == {str} else []
