"""Every field of the schema survives `convert` and reading back."""

import json

import shp_trace
from shp_trace.core import attributes, schema
from shp_trace.otel import genai
from tests.support.streams import Stream, new_id, write_json_lines

# Text that has to be of some form. Any other field takes a value by its type.
FORMED = {
    "labels": '{"team": "a"}',
    "evidenceRefs": "[]",
    "outcome": "failed",
    "certainty": "at_least",
    "costKnown": True,
    "usageKnown": True,
    "incomplete": True,
}
# `pricedUSD` is made by reading a span, from its cost.
FIELDS = [f for f in schema.DATA if f.wire and not f.content and f.wire != "pricedUSD"]


def value_of(field, nth):
    if field.wire in FORMED:
        return FORMED[field.wire]
    if "USD" in field.wire:
        return nth + 0.123456789
    if field.type == schema.TEXT:
        return f"text {nth}"
    if field.type == schema.TEXTS:
        return '["a", "b"]'
    if field.type == schema.FLAG:
        return True
    return 10**6 if field.wire in ("promptTokens", "completionTokens") else 200


def data_by_type(path):
    with shp_trace.load(path) as loaded:
        rows = loaded.sql("SELECT type, data FROM events").to_pylist()
    found = {row["type"]: json.loads(row["data"]) for row in rows}
    for data in found.values():
        for field in FIELDS:
            if field.type == schema.TEXTS and isinstance(data.get(field.wire), str):
                data[field.wire] = json.loads(data[field.wire])
    return found


def test_every_field_of_every_type_of_record_comes_back(run, tmp_path):
    stream, data = Stream(), {f.wire: value_of(f, nth) for nth, f in enumerate(FIELDS)}
    for type in schema.TYPES:
        stream.add(type, {"traceId": new_id(32), "spanId": new_id()}, data)
    path = write_json_lines(tmp_path / "e.jsonl", stream.records)
    run("convert", path, "-o", tmp_path / "t.json")
    before, after = data_by_type(path), data_by_type(tmp_path / "t.json")
    assert before.keys() == set(schema.TYPES) and before["usage"].keys() >= data.keys()
    lost = {
        (type, name): (value, after[type].get(name))
        for type, fields in before.items()
        for name, value in fields.items()
        if after[type].get(name) != value
    }
    assert lost == {}


def test_no_two_fields_of_one_span_share_an_attribute():
    for shape in set(genai.SHAPES.values()):
        rows = [attributes.FIELDS[type] for type, each in genai.SHAPES.items() if each == shape]
        pairs = {pair for row in rows for pair in (row | attributes.CONTENT_FIELDS).items()}
        assert len({name for _, name in pairs}) == len(pairs), shape


def test_every_field_of_content_has_an_attribute():
    assert attributes.CONTENT_FIELDS.keys() == schema.CONTENT
