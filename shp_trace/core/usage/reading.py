"""What comes of reading a provider's usage object, and what the readers of each shape share."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from shp_trace.core.errors import InputError
from shp_trace.core.usage.counts import Usage

MAX_COUNT = 10**11
# Each of these turns a request away at the door. Any other status, 408, 500 and 524 among them,
# can come from a proxy that gave up on a model which went on working.
TURNED_AWAY = frozenset(
    {301, 302, 307, 308, 400, 401, 402, 403, 404, 405, 409, 410, 411, 413, 414, 415, 421, 422, 429}
    | {431, 501, 529}
)
Whole = Annotated[int, Meta(ge=0, lt=MAX_COUNT)]
Count = Whole | None
Json = Mapping[str, Any]
_Shape = TypeVar("_Shape")


class BadUsage(InputError):
    """A usage object holds something that is no count. The message names the field."""


class Step(Struct, gc=False):
    """Work that is billed beside a call's own usage, and so is a call of its own."""

    key: str
    """Unique within the call, such as `advisor:1`."""
    model: str | None
    """None for the call's own model."""
    usage: Usage


class Reading(Struct, gc=False):
    usage: Usage
    steps: tuple[Step, ...] = ()
    unknown: tuple[str, ...] = ()
    """The fields that held something and are neither priced nor known to be repeats."""
    cost_usd: float | None = None
    """The cost that the provider states."""
    model: str | None = None
    """The model that `usage` is billed at, where a fallback answered for the one that was asked."""


def parsed(raw: object, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.convert(raw, shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadUsage(f"unusable usage: {error}") from None


def fields_of(shape: type[Struct], repeats: str = "") -> frozenset[str]:
    """Give the names that a shape reads, with those that it knows to change no price."""
    return frozenset([*shape.__struct_encode_fields__, *repeats.split()])


def unknown_in(raw: Json, known: Mapping[str, frozenset[str]]) -> tuple[str, ...]:
    """Name the fields that hold something and are not `known`, at the top ("") or one below."""
    found: list[str] = []
    for name, fields in known.items():
        part: Any = raw.get(name) if name else raw
        if type(part) is dict and not fields.issuperset(part):
            names = (key for key, value in part.items() if key not in fields and _holds(value))
            found += (f"{name}.{key}" if name else key for key in names)
    return tuple(found)


def listed(names: Iterable[str]) -> str | None:
    """Give the text of `Usage.also_billed`."""
    return ", ".join(sorted(set(names))) or None


def _holds(value: object) -> bool:
    return any(value.values()) if isinstance(value, dict) else bool(value)
