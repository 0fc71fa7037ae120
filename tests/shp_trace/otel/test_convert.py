import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from dispatcher.commands.scenario import run_scenario
from tests.support.otlp import json_requests, protobuf_requests, spans_of, total
from tests.support.spans import SPANS_PER_TREE, write_trees
from tests.support.streams import Stream


def comparable(node, times):
    """Mend ShellPilot's list of one, and take times to the millisecond or drop them."""
    if isinstance(node, list):
        return [comparable(item, times) for item in node]
    if not isinstance(node, dict):
        return node
    mended = {key: comparable(value, times) for key, value in node.items()}
    if isinstance(mended.get("attributes"), dict):
        mended["attributes"] = [mended["attributes"]]
    return mended | {
        k: times and int(v) // 10**6 for k, v in mended.items() if k.endswith("UnixNano")
    }


@pytest.mark.parametrize("content", [False, True], ids=["plain", "content"])
@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_mapping_0_1_equals_shellpilots_converter(run, shellpilot, number, content):
    stream = shellpilot(number)[0]
    ours = run("convert", stream, "--mapping", "0.1", *["--include-content"] * content).stdout
    theirs = stream.with_suffix(".content.otlp.json" if content else ".otlp.json").read_text()
    assert comparable(json.loads(ours), not content) == comparable(json.loads(theirs), not content)


def test_the_demos_live_spans_equal_its_converted_spans(run, ask, tmp_path):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    events = tmp_path / "events.jsonl"
    tree = run_scenario(tmp_path, events, tmp_path / "prices.toml", tracer_provider=provider)
    live = spans_of(encode_spans(exporter.get_finished_spans()))
    converted = spans_of(*json_requests(run("convert", events).stdout))
    assert len(live) > 20
    assert {span.span_id: span for span in converted} == {span.span_id: span for span in live}
    assert ask("summary", events)["total_usd"] == tree.total_usd > 0


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_backends_plain_sums_are_right(run, ask, shellpilot, number):
    spans = spans_of(*json_requests(run("convert", *shellpilot(number)).stdout))
    summary = ask("summary", *shellpilot(number))
    assert total(spans, "shp.cost.usd") == float(summary["total_usd"])
    assert total(spans, "gen_ai.usage.input_tokens") == summary["input_tokens"]
    stopped = [
        span for span in spans if span.attributes.get("shp.outcome", "completed") != "completed"
    ]
    assert {span.status[0] for span in stopped} == {2}


def test_content_is_off_by_default_and_redacted_when_on(run, tmp_path):
    stream = Stream()
    stream.tree().child(prompt="Plan it with ghp_" + "a" * 36, unheardOf="private").end()
    path = stream.write(tmp_path / "e.jsonl")
    assert "Plan it" not in run("convert", path).stdout
    with_content = run("convert", path, "--include-content").stdout
    assert "Plan it with [redacted:github-token]" in with_content
    assert "private" not in with_content


def test_large_input_is_bounded_requests_and_both_encodings_agree(run, tmp_path, monkeypatch):
    monkeypatch.setattr("shp_trace.export.writing.MAX_REQUEST_BYTES", 20_000)
    path = write_trees(tmp_path / "e.jsonl", 8)
    text = run("convert", path).stdout
    run("convert", path, "-o", tmp_path / "t.pb")
    assert text.count("\n") > 3
    assert max(map(len, text.splitlines())) <= 20_000
    spans = spans_of(*json_requests(text))
    assert len(spans) == 8 * SPANS_PER_TREE
    assert spans_of(*protobuf_requests((tmp_path / "t.pb").read_bytes())) == spans


def test_small_protobuf_is_one_plain_request(run, demo):
    content = run("convert", demo / "events.jsonl", "--format", "protobuf").stdout_bytes
    spans = spans_of(ExportTraceServiceRequest.FromString(content))
    assert spans == spans_of(*json_requests((demo / "trace.json").read_text()))


def test_ids_of_any_shape_become_valid_and_stay_linked(run, tmp_path):
    stream = Stream()
    tree = stream.tree()
    tree.ids |= {"traceId": "run one", "spanId": "root"}
    tree.start |= tree.ids
    tree.child()
    root, child = spans_of(*json_requests(run("convert", stream.write(tmp_path / "e")).stdout))
    assert (len(root.trace_id), child.parent_span_id) == (32, root.span_id)
    assert child.attributes["shp.unfinished"] is True


def test_what_makes_no_span_is_said_and_a_slip_destroys_nothing(run, shellpilot, tmp_path):
    assert "8 records with no trace id" in run("convert", *shellpilot(4)).stderr
    path = write_trees(tmp_path / "e.jsonl", 1)
    assert "no mapping '0.2'" in run("convert", path, "--mapping", "0.2", status=2).stderr
    assert "is also an input" in run("convert", path, "-o", path, status=2).stderr


@pytest.mark.parametrize("name", ["trace.json", "trace.pb"])
def test_a_time_before_1970_is_written_as_zero_and_loses_no_amount(run, ask, tmp_path, name):
    stream = Stream("1969-12-31T23:59:58")
    stream.tree().call(0.25).end()
    run("convert", stream.write(tmp_path / "e.jsonl"), "-o", tmp_path / name)
    assert str(ask("summary", tmp_path / name)["total_usd"]).rstrip("0") == "0.25"
