"""The console exporter's output, Jaeger's JSON, the Collector's frames, and log events."""

import json
import random
from contextlib import suppress
from typing import get_args

import pytest

import shp_trace
from shp_trace.core.errors import InputError
from shp_trace.engine.scattered import assemble_held, read_piece
from shp_trace.engine.sink import ArrowSink
from shp_trace.readers.protocol import Part, Source
from shp_trace.readers.traces.reader import TraceReader
from tests.shp_trace.readers.traces import formats, test_agents, test_counting, test_usage
from tests.shp_trace.readers.traces.cases import CALL
from tests.support.agents import write_prices
from tests.support.streams import write_json_lines
from tests.support.traces import TRACE, request, span, write_trace
from tests.support.transcripts import Thread, spawn

SPANS = formats.run_of_the_sdk()
FILES = {
    "protobuf": formats.protobuf(SPANS),
    "console": formats.console(SPANS),
    "console among prints": formats.console(SPANS, "[info] {\nThinking...\n{'a': 1}\nno end"),
    "console on single lines": "\n".join(each.to_json(None) for each in SPANS).encode(),
    "console in an array": json.dumps([json.loads(e.to_json()) for e in SPANS], indent=2).encode(),
    "jaeger": formats.jaeger(SPANS),
    "jaeger indented": formats.jaeger(SPANS, 4),
    "packed frames": formats.framed(*(formats.protobuf([each]) for each in SPANS), packed=True),
}
EVENTS = formats.log_events()
LOGS = {
    "json": json.dumps(formats.logs(EVENTS)).encode(),
    "protobuf, twice": formats.framed(*[formats.logs_in_protobuf(EVENTS)] * 2),
    "packed json": formats.framed(json.dumps(formats.logs(EVENTS)).encode(), packed=True),
}


@pytest.fixture
def rows(tmp_path):
    def answers(contents, *questions):
        for number, content in enumerate(contents):
            (tmp_path / f"{number}.log").write_bytes(content)
        with shp_trace.load(*tmp_path.glob("*.log"), prices=write_prices(tmp_path)) as run:
            return [[tuple(r.values()) for r in run.sql(sql).to_pylist()] for sql in questions]

    return answers


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_tree(rows, name):
    assert rows(
        [FILES[name]],
        "SELECT agent, outcome, own_usd, labels ->> '$.*' FROM agents ORDER BY depth",
        "SELECT tool, failed FROM tool_calls",
        "FROM problems",
    ) == [
        [("lead", "completed", CALL, ["shop"]), ("scout", "refused", 0, ["shop"])],
        [("ask", True)],
        [],
    ]


@pytest.mark.parametrize(
    ("name", "line"), [("console", "line > 50"), ("packed frames", "line = 4")]
)
def test_a_file_that_is_being_written_loses_only_its_last_span(rows, name, line):
    found = rows(
        [FILES[name][:-30]], "SELECT sum(usd) FROM charges", f"SELECT {line} FROM problems"
    )
    assert found == [[(CALL,)], [(True,)]]


@pytest.mark.parametrize("name", LOGS)
def test_log_events_give_claude_codes_tree(rows, name):
    assert rows(
        [LOGS[name]],
        "SELECT agent, depth, own_usd, own_certainty FROM agents ORDER BY depth",
        "SELECT agent, tool, failed, code, resource FROM tool_calls ORDER BY time_ns",
        "FROM problems",
    ) == [
        [("claude-code", 0, CALL, "exact"), ("reviewer", 1, CALL, "exact")],
        [
            ("reviewer", "Read", True, None, None),
            ("claude-code", "Bash", False, "user_rejected", "git"),
        ],
        [],
    ]


def test_log_events_and_spans_of_one_run_are_one_tree(rows):
    used = {"model": "test-model", "input_tokens": 1000, "output_tokens": 100, "agent_id": "a1"}
    call = span(used | {"request_id": "req_2"}, name="claude_code.llm_request")
    tool = span({"tool_name": "Read", "tool_use_id": "t1"}, name="claude_code.tool")
    spans = span({}, call, tool, name="claude_code.interaction")
    asked = {"tool_input": '{"file_path": "/a"}', "tool_name": "Read", "tool_use_id": "t1"}
    events = [
        formats.api_request(1, "req_2", agent_id="a1", cost_usd=0.5),
        formats.event("tool_result", 2, **asked),
    ]
    events = [each | {"traceId": TRACE, "spanId": spans[0]["spanId"]} for each in events]
    assert rows(
        [json.dumps(each).encode() for each in (request(spans), formats.logs(events))],
        "SELECT depth, calls, own_usd FROM agents ORDER BY depth",
        "SELECT resource FROM tool_calls",
    ) == [[(0, 0, 0), (1, 1, 0.5)], [("/a",)]]


def test_another_programs_log_records_are_reported_only_if_they_have_usage(run, tmp_path):
    others = [
        {"timeUnixNano": "1", "attributes": span(given)[0]["attributes"]}
        for given in ({"event.name": "started"}, {"input_token_count": 5})
    ]
    path = write_json_lines(tmp_path / "logs.json", [formats.logs(EVENTS), formats.logs(others)])
    said = run("summary", path, "--prices", write_prices(tmp_path)).stderr
    assert said.count("skipped") == 1
    assert "logs.json:2: skipped: token counts in a log record" in said


def read_and_assemble(path):
    """Do all that Python does with a file, and give the number of events."""
    wanted = frozenset(get_args(Part))
    source, sink = Source(str(path), path.name, "otlp"), ArrowSink(wanted, lambda *pair: None)
    done = read_piece(wanted, [(0, list(TraceReader().documents_in(source, sink)))])
    rows = [tuple(row.values()) for row in dict(done.batches)["held"].to_pylist()]
    made = assemble_held(wanted, rows)
    # A span means the same whether it is assembled as it is read, or after it was held.
    told = dict(done.batches)["told"]["trace_id"].to_pylist()
    again = assemble_held(wanted, [row for row in rows if row[0] in told])
    assert again == done.batches[: len(again)]
    return sum(batch.num_rows for kind, batch in made if kind == "events")


JUNK = [None, True, -1, 0, 2**70, 1e400, 0.5, "", "x", "\ud83d", "-5", "[", [], {}, [[]], {"a": {}}]


def with_junk(value, rng):
    """Change about one part in a hundred, also within the JSON that an attribute holds."""
    if rng.random() < 0.01:
        return rng.choice(JUNK)
    if isinstance(value, dict):
        return {key: with_junk(item, rng) for key, item in value.items() if rng.random() > 0.005}
    if isinstance(value, list):
        return [with_junk(item, rng) for item in value]
    if isinstance(value, str) and value.startswith('{"') and rng.random() < 0.5:
        return json.dumps(with_junk(json.loads(value), rng))
    return value


def documents():
    yield from (request(make()) for make in test_agents.CASES.values())
    yield from (request(make()) for make, *_ in test_counting.CASES.values())
    for given, _ in test_usage.CASES.values():
        yield request(span(given, name=given.get("name", "work")))
    yield from map(json.loads, (FILES["jaeger"], FILES["console in an array"], LOGS["json"]))


def with_damage(content, rng):
    damaged = bytearray(content)
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(len(damaged))
        damaged[at : at + rng.randrange(9)] = rng.randbytes(rng.randrange(3))
    return bytes(damaged)


@pytest.mark.parametrize("seed", range(3))
def test_any_damage_gives_an_answer_or_a_clear_error(tmp_path, seed):
    rng, path, events = random.Random(seed), tmp_path / "input", 0
    shapes = [json.dumps(with_junk(each, rng)).encode() for each in [*documents()] * 3]
    torn = [with_damage(each, rng) for each in [*FILES.values(), *LOGS.values()] * 10]
    for content in (*shapes, *torn):
        path.write_bytes(content)
        with suppress(InputError):
            events += read_and_assemble(path)
    assert events > 1000


def test_a_transcript_and_spans_of_one_run_are_one_tree(tmp_path):
    main, child = (
        Thread().says(f"msg_{1:024}", spawn("t1", "Plan")),
        Thread("a1").says(f"msg_{2:024}"),
    )
    main.lines[-1]["requestId"], child.lines[-1]["requestId"] = ids = [
        f"req_{n:024}" for n in (1, 2)
    ]
    main.gets("t1", toolUseResult={"status": "completed", "agentId": "a1"}).write(tmp_path)
    child.write(tmp_path)
    with shp_trace.load(tmp_path, prices=write_prices(tmp_path)) as run:
        right = run.tree().to_pylist()
    used = {"model": "big", "input_tokens": 1000, "output_tokens": 100, "cost_usd": 0.002}
    first, second = (
        span(used | given, name="claude_code.llm_request")
        for given in ({"request_id": ids[0]}, {"request_id": ids[1], "agent_id": "a1"})
    )
    tool = span({"tool_name": "Agent", "tool_use_id": "t1"}, second, name="claude_code.tool")
    write_trace(tmp_path / "spans.json", span({}, first, tool, name="claude_code.interaction"))
    with shp_trace.load(tmp_path, prices=write_prices(tmp_path)) as run:
        assert run.tree().to_pylist() == right
