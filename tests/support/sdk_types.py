"""Holds a request to an official SDK's own types, in which an unknown key is a fault too."""

import types
import typing
from collections import abc
from functools import cache
from typing import NotRequired, Required

from typing_extensions import get_type_hints, is_typeddict

_hints = cache(lambda kind: get_type_hints(kind, include_extras=True))


def fits(value, kind):
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin in (Required, NotRequired, typing.Annotated):
        return fits(value, inner[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in inner)
    if origin is typing.Literal:
        return value in inner
    if is_typeddict(kind):
        hints = _hints(kind)
        needed = {name for name, hint in hints.items() if typing.get_origin(hint) is Required}
        if not (isinstance(value, dict) and needed <= value.keys() <= hints.keys()):
            return False
        return all(fits(item, hints[name]) for name, item in value.items())
    if origin in (dict, abc.Mapping):
        return isinstance(value, dict) and all(fits(item, inner[1]) for item in value.values())
    if origin:  # Each kind of sequence.
        return isinstance(value, list) and all(fits(item, inner[0]) for item in value)
    return kind is object or type(value) is kind
