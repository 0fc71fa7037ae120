"""A span that is filled into a template is the span that the mapping makes of it alone."""

import json
import math
import random
from dataclasses import replace

import pyarrow as pa
import pytest

from shp_trace.core import schema
from shp_trace.export import templates
from shp_trace.export.writing import encoding_for
from shp_trace.otel.mappings import MAPPINGS
from tests.support.otlp import json_requests, spans_of
from tests.support.spans import write_trees

AWKWARD = [
    *(
        "",
        "a",
        "0",
        "NaN",
        "1.5",
        "é😀\n",
        "a,",
        ',"a":1',
        'a","b":"c',
        "\\",
        '\\"',
        "}",
        "x" * 200,
    ),
    *("denied", "failed", "completed", '["a","b"]', '{"team":"a"}', "https://a.test:1/", "x" * 200),
    *(0, 0.0, 1, 1.0, -1, 0.001, 1e-7, 1e300, 2**63, 10**400, True, False, None),
    *([], ["a", "b"], {"a": 1, "b": "c", "c": 2}, [{"a": 1, "b": 2}]),
]


@pytest.fixture
def both_ways(monkeypatch):
    def results(work):
        for least in (1, math.inf):
            monkeypatch.setattr(templates, "LEAST_USES", least)
            yield work()

    return results


def whole(bodies):
    parts = zip(bodies.filled.to_pylist(), bodies.ends.to_pylist(), strict=True)
    return list(map(b"".join, parts)), bodies.settled


@pytest.mark.parametrize("protobuf", [False, True], ids=["json", "protobuf"])
@pytest.mark.parametrize("name", MAPPINGS)
def test_any_value_in_any_field(both_ways, name, protobuf):
    rng, fields = random.Random(1), sorted(schema.METADATA | schema.CONTENT)

    def record():
        data = {field: rng.choice(AWKWARD) for field in rng.sample(fields, rng.randrange(7))}
        row = {"type": rng.choice(schema.TYPES), "run_id": rng.choice(["r", "s,", None])}
        return json.dumps(row | {"data": data}, separators=(",", ":"), ensure_ascii=False)

    sizes = [rng.randint(1, 3) for _ in range(2000)]
    texts = pa.array(",".join(record() for _ in range(size)) for size in sizes)
    times = pa.array([list(range(5, 5 + size)) for size in sizes])
    # With no field named as deciding, each that decides has to give itself away.
    for mapping in (MAPPINGS[name], replace(MAPPINGS[name], deciding=frozenset())):
        made = templates.Templates(mapping, encoding_for(mapping, None, protobuf=protobuf), True)
        filled, alone = both_ways(lambda made=made: whole(made.bodies(texts, times)))
        assert filled == alone


@pytest.mark.parametrize("name", MAPPINGS)
def test_the_demo(both_ways, run, demo, name):
    words = "convert", demo / "events.jsonl", "--mapping", name
    filled, alone = both_ways(lambda: run(*words).stdout)
    assert filled == alone


def test_usual_spans_are_mapped_once_for_each_form(run, tmp_path, monkeypatch):
    genai, mapped = MAPPINGS["genai"], []
    counting = replace(genai, to_span=lambda *given: mapped.append(1) or genai.to_span(*given))
    monkeypatch.setitem(MAPPINGS, "genai", counting)
    spans = spans_of(*json_requests(run("convert", write_trees(tmp_path / "e", 20)).stdout))
    assert 0 < len(mapped) < 20 < len(spans) / 20
