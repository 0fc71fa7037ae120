"""The same spans in each format, and Claude Code's log events."""

import json

import pyarrow as pa
from google.protobuf.json_format import ParseDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from tests.support.traces import CHAT, TOOL, agent, span

SESSION = "11111111-2222-3333-4444-555555555555"


def run_of_the_sdk():
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    start = provider.get_tracer("app").start_as_current_span
    with start("lead", attributes=agent("lead")):
        with start("chat", attributes=CHAT):
            pass
        with start("tool", attributes=TOOL) as tool:
            tool.set_status(StatusCode.ERROR, "no")
            with start("scout", attributes=agent("scout")) as scout:
                scout.add_event("exception", {"exception.type": "UsageLimitExceeded"})
                scout.set_status(StatusCode.ERROR)
    return exporter.get_finished_spans()


def protobuf(spans):
    return encode_spans(spans).SerializeToString()


def console(spans, between=""):
    return "".join(between + each.to_json() + "\n" for each in spans).encode()


def jaeger(spans, indent=None):
    def tags(given):
        return [{"key": key, "type": "string", "value": value} for key, value in given.items()]

    def converted(each):
        trace = f"{each.context.trace_id:x}"
        above = [each.parent.span_id] if each.parent else []
        failure = {"error": True} if each.status.status_code is StatusCode.ERROR else {}
        return {
            "traceID": trace,
            "spanID": f"{each.context.span_id:016x}",
            "operationName": each.name,
            "references": [
                {"refType": "FOLLOWS_FROM", "traceID": "ab" * 16, "spanID": "ab" * 8},
                *({"refType": "CHILD_OF", "traceID": trace, "spanID": f"{n:016x}"} for n in above),
            ],
            "startTime": each.start_time // 1000,
            "duration": (each.end_time - each.start_time) // 1000,
            "tags": tags({**each.attributes, **failure, "otel.scope.name": "app"}),
            "logs": [
                {
                    "timestamp": e.timestamp // 1000,
                    "fields": tags({"event": e.name, **e.attributes}),
                }
                for e in each.events
            ],
            "processID": "p1",
        }

    listed = list(map(converted, spans))
    trace = {"traceID": listed[0]["traceID"], "spans": listed}
    trace["processes"] = {"p1": {"serviceName": "shop", "tags": []}}
    return json.dumps({"data": [trace], "total": 0, "errors": None}, indent=indent).encode()


def framed(*messages, packed=False):
    given = [pa.compress(each, "zstd", asbytes=True) if packed else each for each in messages]
    return b"".join(len(each).to_bytes(4, "big") + each for each in given)


def event(name, second, **given):
    (holder,) = span({"event.name": name, "session.id": SESSION, **given})
    return {
        "timeUnixNano": str((1_780_000_000 + second) * 10**9),
        "body": {"stringValue": f"claude_code.{name}"},
        "attributes": holder["attributes"],
    }


def api_request(second, id, **given):
    used = {"model": "test-model", "input_tokens": "1000", "output_tokens": 100}
    return event("api_request", second, request_id=id, **used, **given)


def log_events():
    child = {"agent_id": "a1"}
    push = json.dumps({"full_command": "git push"})
    return [
        event("user_prompt", 0, prompt="<REDACTED>"),
        api_request(1, "req_000000000000000000000001"),
        event("api_error", 2, model="test-model", status_code="429"),
        api_request(3, "req_000000000000000000000002", query_source="agent:custom", **child),
        event("tool_decision", 4, tool_name="Read", tool_use_id="t1", decision="accept", **child),
        event("tool_result", 5, tool_name="Read", tool_use_id="t1", success="false", **child),
        event("tool_decision", 6, tool_name="Bash", decision="reject", tool_parameters=push),
        event("subagent_completed", 7, agent_type="reviewer", **child),
    ]


def logs(records):
    return {"resourceLogs": [{"resource": {}, "scopeLogs": [{"logRecords": records}]}]}


def logs_in_protobuf(records):
    return ParseDict(logs(records), LogsData()).SerializeToString()
