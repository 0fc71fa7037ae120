"""Fills a shallow message from OTLP/JSON.

Protobuf's own parser would take ids in hex for base64, with no error, and it is slow. So ids and
the commonest values are set here, and it gets the rest.
"""

import re
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

_ID_DIGITS = {"trace_id": 32, "span_id": 16, "parent_span_id": 16}
_HEX = re.compile("[0-9a-fA-F]*")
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
        if name == "attributes":
            # ShellPilot writes a list of one as that one.
            pairs = [value] if isinstance(value, dict) else value
            message.attributes.extend(map(_attribute, pairs))
        elif name in _NESTED:
            for item in value:
                fill(getattr(message, name).add(), item)
        elif name in ("resource", "scope", "status"):
            getattr(message, name).SetInParent()
            fill(getattr(message, name), value)
        elif len(str(value)) <= _ID_DIGITS.get(name, -1) and _HEX.fullmatch(value):
            setattr(message, name, bytes.fromhex(value and value.zfill(_ID_DIGITS[name])))
        elif type == FieldDescriptor.TYPE_STRING and isinstance(value, str):
            setattr(message, name, value)
        elif type in _INTEGERS and str(value).isdecimal():
            setattr(message, name, int(value))
        else:
            rest[key] = value
    if rest:
        ParseDict(rest, message, ignore_unknown_fields=True)


@cache
def _fields(descriptor: Any) -> dict[str, tuple[str, int]]:
    return {key: (f.name, f.type) for f in descriptor.fields for key in (f.name, f.json_name)}


def _attribute(given: dict[str, Any]) -> bytes:
    pair, value = KeyValue(key=given.get("key") or ""), given.get("value") or {}
    if isinstance(text := value.get("stringValue"), str):
        pair.value.string_value = text
    elif str(number := value.get("intValue", "")).isdecimal():
        pair.value.int_value = int(number)
    else:
        ParseDict(value, pair.value, ignore_unknown_fields=True)
    return pair.SerializeToString()
