"""Fills a shallow message from OTLP/JSON.

Protobuf's own parser would take ids in hex for base64, with no error, and it is slow. So ids and
the commonest values are set here, and it gets the rest.
"""

import re
from functools import cache, lru_cache
from math import isfinite
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

_ID_DIGITS = {"trace_id": 32, "span_id": 16, "parent_span_id": 16}
_SHORT = 256  # Characters. A longer attribute seldom comes twice.
_HEX = re.compile("[0-9a-fA-F]*")
_TEXT = FieldDescriptor.TYPE_STRING
_INTEGERS = (FieldDescriptor.TYPE_FIXED64, FieldDescriptor.TYPE_FIXED32, FieldDescriptor.TYPE_ENUM)
_NESTED = set(
    "resource_spans scope_spans spans events links resource_logs scope_logs log_records".split()
)


def fill(message: Any, given: dict[str, Any]) -> None:
    fields, rest = _fields(message.DESCRIPTOR), {}
    for key, value in given.items():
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
            message.attributes.extend(map(_attribute, pairs))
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


def _attribute(given: dict[str, Any]) -> bytes:
    key, value = given.get("key") or "", given.get("value") or {}
    if type(text := value.get("stringValue")) is str and len(key) + len(text) < _SHORT:
        return _short_text(key, text)
    _set_value((pair := KeyValue(key=key)).value, value)
    return pair.SerializeToString()


@lru_cache(4096)
def _short_text(key: str, text: str) -> bytes:
    (pair := KeyValue(key=key)).value.string_value = text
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
