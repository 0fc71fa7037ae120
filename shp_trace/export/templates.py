"""Maps and encodes many spans at once.

Most spans differ from others only in values that the mapping carries over unseen. So the mapping
runs once on each form, with blanks for those values, and Arrow fills in the template that results.
A span that this cannot serve is mapped alone, by the same mapping.
"""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import count, repeat
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from shp_trace.export.forms import Forms, forms_of, with_blanks
from shp_trace.export.gathered import DECIDING, gathered
from shp_trace.otel.encoding import Encode, Encoding
from shp_trace.otel.mappings import Mapping
from shp_trace.otel.span import Blank, ValueNeeded

BYTES = pa.large_binary()
LEAST_USES = 2  # A template costs more to make than one span does.
_REMEMBERED = 1024


class _Template(NamedTuple):
    """A span's body is what each of `encoders` makes of one of `blanks`, and then `end`."""

    encoders: list[Encode]
    blanks: list[int]
    end: bytes
    settled: bool


class Bodies(NamedTuple):
    """Each body is in two parts, since joining them would copy it once more."""

    filled: pa.Array
    ends: pa.Array
    settled: list[bool]


class Templates:
    """Gives the bodies of spans, under one mapping and one encoding."""

    def __init__(self, mapping: Mapping, encoding: Encoding, include_content: bool) -> None:
        self._mapping, self._encoding, self._include_content = mapping, encoding, include_content
        self._shared = lru_cache(_REMEMBERED)(self._for_form)
        self._encoder = lru_cache(_REMEMBERED)(self._new_encoder)

    def bodies(self, texts: pa.Array, times_ns: pa.Array) -> Bodies:
        """Give each span's body and whether it is settled, from its records' text and times."""
        forms = forms_of(texts, DECIDING | self._mapping.deciding)
        uses = Counter(forms.chosen)
        templates: list[_Template] = []
        places = {}
        for nth, form in enumerate(forms.distinct):
            if uses[nth] >= LEAST_USES and (template := self._shared(form)):
                places[nth] = len(templates)
                templates.append(template)
        chosen = pa.array(map(places.get, forms.chosen), pa.int32())
        alone = chosen.is_null()
        rest = pa.array(range(len(templates), len(templates) + alone.true_count), pa.int32())
        templates += map(self._alone, *(c.filter(alone).to_pylist() for c in (texts, times_ns)))
        chosen = pc.replace_with_mask(chosen, alone, rest)
        settled = pa.array([each.settled for each in templates]).take(chosen)
        ends = pa.array([each.end for each in templates], BYTES).take(chosen)
        return Bodies(_filled(templates, chosen, forms), ends, settled.to_pylist())

    def _alone(self, text: str, times_ns: list[int]) -> _Template:
        records, facts, settled = gathered(msgspec.json.decode(f"[{text}]"), times_ns)
        span = self._mapping.to_span(records, facts, self._include_content)
        return _Template([], [], self._encoding.body(span), settled)

    def _for_form(self, form: str) -> _Template | None:
        """Give None where a blank is nested or looked at, or an event needs its time."""
        records, facts, settled = gathered(with_blanks(f"[{form}]"), repeat(0))
        if any(type(value) in (dict, list) for each in records for value in each.data.values()):
            return None
        try:
            span = self._mapping.to_span(records, facts, self._include_content)
        except ValueNeeded:
            return None
        if span.events:
            return None
        encoders, blanks = [], []
        fixed, end = self._encoding.around_attributes(span)
        for nth, (key, value) in enumerate(span.attributes.items()):
            fixed += self._encoding.separator if nth else b""
            if type(value) is Blank:
                encoders.append(self._encoder(fixed, key, value.convert))
                blanks.append(value.number)
                fixed = b""
            else:
                fixed += self._encoding.attribute(key)(value)
        return _Template(encoders, blanks, fixed + end, settled)

    def _new_encoder(self, before: bytes, key: str, convert: Callable[[Any], Any] | None) -> Encode:
        encode = self._encoding.attribute(key, before)
        return (lambda value: encode(convert(value))) if convert else encode


def _filled(templates: list[_Template], chosen: pa.Array, forms: Forms) -> pa.Array:
    """Give each span's body but for its end. No encoder is given the same value twice."""
    values, lists = forms.values, pa.list_(pa.int64())
    encoders = list(dict.fromkeys(encode for each in templates for encode in each.encoders))
    # A job is one number, which says both how to encode and what.
    firsts = dict(zip(encoders, count(0, len(values))))
    hows = pa.array([[firsts[f] for f in each.encoders] for each in templates], lists).take(chosen)
    blanks = pa.array([each.blanks for each in templates], lists).take(chosen)
    at = pc.add(forms.blanks.offsets.take(blanks.value_parent_indices()), blanks.values)
    jobs = pc.add(hows.values, forms.blanks.values.take(at)).dictionary_encode()
    distinct = map(divmod, jobs.dictionary.to_pylist(), repeat(len(values)))
    done = pa.array([encoders[how](values[what]) for how, what in distinct], BYTES)
    # A span's parts lie side by side, so leaving out the offsets between them joins them.
    parts = done.take(jobs.indices)
    _, offsets, data = parts.buffers()
    bounds = pa.Array.from_buffers(pa.int64(), len(parts) + 1, [None, offsets]).take(hows.offsets)
    return pa.Array.from_buffers(BYTES, len(chosen), [None, bounds.buffers()[1], data])
