"""JSON in which money keeps its exact digits."""

from decimal import Decimal
from typing import Any

import msgspec

from shp_trace.core.money import digits

_encode = msgspec.json.Encoder(enc_hook=str).encode


def to_json(value: Any, indent: int = 0) -> str:
    """Write a value on one line, or indented."""
    encoded = _encode(_exact(value))
    text = (msgspec.json.format(encoded, indent=indent) if indent else encoded).decode()
    return text if text.isascii() and "\x7f" not in text else text.translate(_ESCAPES)


# JSON lets these through, and a terminal would act on them.
_ESCAPES = {
    code: f"\\u{code:04x}"
    for code in (*range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
}


def _exact(value: Any) -> Any:
    if isinstance(value, Decimal):
        return msgspec.Raw(digits(value))
    if isinstance(value, str) and not value.isascii():
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    return [_exact(item) for item in value] if isinstance(value, list | tuple) else value
