import functools
import json

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import shp_trace
from shp_trace.core.accesses import accesses_of
from shp_trace.readers.traces.touched import accesses_in
from shp_trace.receive.requests import TRACES, from_json
from tests.shp_trace.receive.conftest import JSON, written

PRIVATE, SECRET = "otters-hold-hands", "ghp_" + "a" * 36
COMMAND = {"command": f"git commit -m '{PRIVATE} again' > out/log.txt"}
TABLES = ("agents", "charges", "tool_calls", "capabilities", "accesses")


def value(given):
    if isinstance(given, dict):
        return {"kvlistValue": {"values": attributes(given)}}
    if isinstance(given, list):
        return {"arrayValue": {"values": [value(item) for item in given]}}
    return {"intValue" if isinstance(given, int) else "stringValue": given}


def attributes(given):
    return [{"key": key, "value": value(item)} for key, item in given.items()]


def documents(text):
    """A trace and a log with `text` wherever a program may put content."""
    anywhere = {
        "gen_ai.input.messages": text,
        "gen_ai.prompt.0.content": text,
        "a.new.attribute": [{"nested": text, text: 1}],
        "first_token": text,
        "shp.reasoning.text": text,
        "shellpilot.prompt": text,
    }
    holder = {"attributes": attributes(anywhere)}
    reply = {"id": "resp_1", "output": [{"id": text}], "message": {"content": text}}
    details = [
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "lead"}
        | {"output.value": json.dumps({"id": text})},
        {"openinference.span.kind": "LLM", "llm.model_name": "gpt-5"}
        | {"llm.token_count.prompt": 900, "llm.token_count.completion": "70"}
        | {"gen_ai.usage.novel_tokens": 5, "output.value": json.dumps(reply)},
        {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "bash"}
        | {"gen_ai.tool.call.arguments": json.dumps(COMMAND), "gen_ai.tool.call.result": 4242},
    ]
    spans = [
        {
            "traceId": "ab" * 16,
            "spanId": f"{number:016x}",
            "parentSpanId": f"{1:016x}" * (number > 1),
            "name": "step",
            "traceState": text,
            "startTimeUnixNano": 1_790_000_000 * 10**9 + number,
            "endTimeUnixNano": 1_790_000_001 * 10**9 - number,
            "attributes": attributes(anywhere | own),
            "events": [{"name": text, **holder}],
            "links": [{"traceState": text, **holder}],
            "status": {"code": 2, "message": f"ValueError: {text}"} if number == 3 else {},
        }
        for number, own in enumerate(details, 1)
    ]
    resource = {"attributes": attributes(anywhere | {"service.name": "shop", "team": "blue"})}
    records = [{"body": value(body), **holder} for body in (text, {"content": text})]
    return {
        "traces": {
            "resourceSpans": [
                {"resource": resource, "scopeSpans": [{"scope": holder, "spans": spans}]}
            ]
        },
        "logs": {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]},
    }


def on_disk_after(receiver, text):
    for signal, document in documents(text).items():
        assert receiver.post(json.dumps(document), JSON, signal).status_code == 200
    return b"".join(path.read_bytes() for path in receiver.folder.iterdir()).decode("latin-1")


def answers(*inputs):
    """Give the rows of each table, without where they were read or the ids that come of that."""
    with shp_trace.load(*inputs) as logs:
        tables = {name: logs.query(name).to_pylist() for name in ("summary", "refusals")}
        tables |= {name: logs.sql(f"FROM {name}").to_pylist() for name in TABLES}
    return {
        name: sorted(
            ([pair for pair in row.items() if not is_place(*pair)] for row in rows), key=str
        )
        for name, rows in tables.items()
    }


def is_place(column, value):
    is_row_id = column.endswith(("_id", "_ids")) and isinstance(value, int | list)
    return is_row_id or column in ("file", "line", "files")


def test_content_is_dropped_wherever_it_is_and_the_answers_stay(start, tmp_path):
    receiver = start(also_kept=("te*",))
    stored = on_disk_after(receiver, PRIVATE)
    assert PRIVATE not in stored
    assert "blue" in stored
    _, call, tool = written(receiver.folder)
    assert {"gen_ai.usage.novel_tokens": "", "output.value": '{"id":"resp_1"}'}.items() <= {
        (pair.key, pair.value.string_value) for pair in call.attributes
    }
    left = {pair.key: pair.value.string_value for pair in tool.attributes}
    assert "gen_ai.tool.call.result" not in left
    touched = [access[:3] for access in accesses_of(None, "bash", COMMAND)]
    assert [access[:3] for access in accesses_in(left)] == touched
    assert tool.status.message == "ValueError"
    (raw := tmp_path / "raw.json").write_text(json.dumps(documents(PRIVATE)["traces"]))
    assert answers(*receiver.folder.glob("traces-*")) == answers(raw)


def test_content_is_kept_on_request_but_never_a_secret(start):
    text = f"{PRIVATE} {SECRET}"
    stored = on_disk_after(start(include_content=True), text)
    assert SECRET not in stored
    places = json.dumps(documents(text)).count(SECRET)
    assert stored.count(f"{PRIVATE} [redacted:github-token]") == places


def test_a_value_too_deep_to_read_back_is_refused(start):
    receiver = start(grpc_port=None, include_content=True)
    for depth, status in ((30, 200), (31, 400)):
        nested = functools.reduce(lambda inner, _: {"in": inner}, range(depth), 1)
        span = {"events": [{"attributes": attributes({"deep": nested})}]}
        body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
        assert receiver.post(body, JSON).status_code == status
    assert len(list(written(receiver.folder))) == 1


@pytest.mark.parametrize("odd", [{}, {"dropped_links_count": 2, "new": None}])
def test_json_gives_what_protobufs_own_parser_does(odd):
    values = [{"intValue": "-7"}, {"doubleValue": "NaN"}, {"stringValue": ""}, {"boolValue": False}]
    values += [{"doubleValue": 0.5}, {"doubleValue": 2}, {"stringValue": "😀" * 300}]
    lists = [], [{"stringValue": "a"}, {"stringValue": ""}], [{"stringValue": "a"}, {"intValue": 1}]
    values += [{"arrayValue": {}}, *({"arrayValue": {"values": each}} for each in lists)]
    document = documents("text")["traces"]
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {"traceId": "q6ur" * 5 + "qw==", "spanId": "AAAAAAAAAAE=", "parentSpanId": ""}
        span |= {"kind": "SPAN_KIND_CLIENT", "flags": 256} | odd
        span["attributes"] += [{"key": "k", "value": each} for each in values]
    ours = from_json(TRACES, json.dumps(document).encode()).SerializeToString()
    assert ours == ParseDict(document, TracesData(), True).SerializeToString()


def test_a_denial_by_shellpilot_is_kept_without_what_it_quotes(start):
    given = attributes(
        {
            "shellpilot.policy.decision": "denied",
            "shellpilot.policy.reason": f"'{PRIVATE}' is not allowed.",
            "shellpilot.tool.result.preview": json.dumps({"denied": PRIVATE}),
        }
    )
    given.append({"key": "shellpilot.tool.arguments_withheld", "value": {"boolValue": True}})
    event = {"name": "shellpilot.retry", "attributes": attributes({"shellpilot.iteration": 2})[0]}
    span = {"name": "shellpilot.tool.call", "attributes": given, "events": [event]}
    receiver = start(grpc_port=None)
    receiver.post(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}), JSON)
    (span,) = written(receiver.folder)
    left = {pair.key: pair.value.string_value for pair in span.attributes}
    assert left["shellpilot.policy.reason"] == "'...' is not allowed."
    assert left["shellpilot.tool.result.preview"] == '{"denied":true}'
    assert span.events[0].attributes[0].value.int_value == 2


def requests_in(path):
    """A sample holds one request, a list of them, or one on each line."""
    text = path.read_text("utf-8")
    try:
        found = json.loads(text)
    except ValueError:
        found = [json.loads(line) for line in text.splitlines()]
    for request in found if isinstance(found, list) else [found]:
        for signal, key in (("traces", "resourceSpans"), ("logs", "resourceLogs")):
            if key in request:
                yield signal, json.dumps(request)


@pytest.mark.parametrize(
    "pattern",
    ["frameworks/*", "reports/*/trace", "reports/*/logs", "otlp/*", "shellpilot/*.otlp"],
)
def test_the_samples_give_the_same_answers_without_their_content(start, samples, pattern):
    """A failure means that a reader needs an attribute which `readers.traces.kept` lacks."""
    receiver, sent = start(grpc_port=None), {}
    for path in sorted(samples.glob(f"{pattern}.json")):
        for signal, body in requests_in(path):
            assert receiver.post(body, JSON, signal).status_code == 200, path
            sent[path] = True
    received, direct = answers(receiver.folder), answers(*sent)
    assert direct["charges"]
    for table, rows in direct.items():
        for one, other in zip(received[table], rows, strict=True):
            assert one == other, table
    stored = b"".join(path.read_bytes() for path in receiver.folder.iterdir())
    assert not [text for text in (b"about otters", b"hold hands", b"ROLE=") if text in stored]
