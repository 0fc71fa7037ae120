import random

import pytest

from shp_trace.otel.encoding import Json, Protobuf
from shp_trace.otel.span import Event, Ids, Span
from tests.support.otlp import Seen, json_requests, plain, protobuf_requests, spans_of
from tests.support.spans import encoded

IDS = Ids("ab" * 16, "cd" * 8, "ef" * 8)


@pytest.fixture(params=["json", "protobuf"])
def round_trip(request):
    encoding = (Json if request.param == "json" else Protobuf)({"service.name": "é"}, "scope", "1")

    def encode_and_parse(*spans, ids=IDS):
        each = [encoded(encoding, ids, span) for span in spans]
        body = encoding.request(each)
        assert len(body) <= encoding.overhead + sum(len(span) + 1 for span in each)
        framed = body.join(encoding.around_request(len(body)))
        [parsed] = (
            json_requests(framed.decode()) if request.param == "json" else protobuf_requests(framed)
        )
        assert plain(parsed.resource_spans[0].resource.attributes) == {"service.name": "é"}
        assert parsed.resource_spans[0].scope_spans[0].scope.name == "scope"
        return spans_of(parsed)

    return encode_and_parse


def test_every_part_of_a_span_survives(round_trip):
    span = Span(
        'a "b"\n%b', 3, 2**62, 2**62 + 1, {"k": ("x", "")}, [Event("e", 5, {"n": 1})], "bad"
    )
    events = [("e", 5, {"n": 1})]
    assert round_trip(span) == [
        Seen(
            *("ab" * 16, "cd" * 8, "ef" * 8),
            span.name,
            3,
            2**62,
            2**62 + 1,
            {"k": ["x", ""]},
            events,
            (2, "bad"),
        )
    ]


def test_a_root_has_no_parent_and_no_status(round_trip):
    [seen] = round_trip(Span("s", 1, 0, 0, {}), ids=Ids(IDS.trace, IDS.span, ""))
    assert (seen.parent_span_id, seen.status) == ("", (0, ""))


def test_values_that_python_holds_equal_keep_their_types(round_trip):
    values = [1, 1.0, True, 0, 0.0, False, ""]
    seen = round_trip(*[Span("s", 1, 0, 0, {"k": value}) for value in values])
    assert [repr(span.attributes["k"]) for span in seen] == list(map(repr, values))


def test_values_that_otlp_cannot_type_become_json_text(round_trip):
    [seen] = round_trip(Span("s", 1, 0, 0, {"a": 2**63, "b": {"x": [1]}, "c": 7}))
    assert seen.attributes == {"a": "9223372036854775808", "b": '{"x":[1]}', "c": 7}


def test_lengths_and_numbers_of_every_width_survive(round_trip):
    rng = random.Random(7)
    edges = [2**bits + step for bits in range(63) for step in (-1, 0)]
    values = [*edges, *(-n for n in edges), -(2**63), *(rng.random() for _ in range(50))]
    values += ["é" * (n // 2) + "x" * (n % 2) for n in [*range(110, 135), *range(16360, 16390)]]
    seen = round_trip(*[Span("s", 1, 0, 0, {"k": value}) for value in values])
    assert [span.attributes["k"] for span in seen] == values
