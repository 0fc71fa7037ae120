"""Cuts the values out of JSON texts in bulk. What is left of a text is its form."""

import json
from collections.abc import Iterable
from itertools import count
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from shp_trace.otel.span import Blank

# Text is cut at each `,"`. A piece that then begins with a word and `":` is a key and its value,
# since the quote that ends a string is never followed by a letter. Other pieces stay in the form.
_CUT = ',"'
# Each character allows one way on, which makes the pattern three times as quick.
_KEY = r'\w+":(?:\{"\w+":)?'
_VALUE = r'"(?:[^"\\]|\\.)+"|-?(?:[1-9]|0\.0*[1-9])[0-9.]*(?:[eE][-+]?[0-9]{1,2})?'
_MEMBER = rf"^(?P<key>{_KEY})(?P<value>{_VALUE})(?P<after>\}}.*|)$"
_BLANK = "NaN"  # No JSON has it, and Python's parser lets us say what it stands for.


class Forms(NamedTuple):
    """Some texts, taken apart."""

    distinct: list[str]
    chosen: list[int]
    """For each text, where its form is in `distinct`."""
    blanks: pa.Array
    """For each text, where the value of each of its blanks is in `values`."""
    values: list[Any]


def forms_of(texts: pa.Array, kept: Iterable[str]) -> Forms:
    """Leave a blank for each text that is not empty and each number but zero, unless `kept`."""
    split = pc.split_pattern(texts, _CUT)
    pieces = split.values.dictionary_encode()
    key, value, after = pc.extract_regex(pieces.dictionary, _MEMBER).flatten()
    kept_keys = pa.array([f'{opening}{name}":' for name in kept for opening in ("", 'data":{"')])
    is_blank = pc.and_(key.is_valid(), pc.invert(pc.is_in(key, kept_keys)))
    left = pc.if_else(is_blank, pc.binary_join_element_wise(key, after, _BLANK), pieces.dictionary)
    by_text = pa.ListArray.from_arrays(split.offsets, left.take(pieces.indices))
    forms = pc.binary_join(by_text, _CUT).dictionary_encode()
    blanked = is_blank.take(pieces.indices)
    so_far = pc.cumulative_sum(pa.concat_arrays([pa.array([False]), blanked]).cast(pa.int32()))
    blanks = pa.ListArray.from_arrays(so_far.take(split.offsets), pieces.indices.filter(blanked))
    listed = ",".join(pc.if_else(is_blank, value, "0").to_pylist())
    values = msgspec.json.decode(f"[{listed}]")
    return Forms(forms.dictionary.to_pylist(), forms.indices.to_pylist(), blanks, values)


def with_blanks(form: str) -> Any:
    """Parse a form. Its blanks are numbered from 0."""
    numbers = count()
    return json.loads(form, parse_constant=lambda _: Blank(next(numbers)))
