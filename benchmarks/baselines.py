"""What the benchmarks are set against, and the child that they time. Each prints its own rate."""

import fcntl
import json
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider


def sdk_spans(traces: str, count: str = "50000") -> float:
    """Spans a second through the SDK and its encoder. Reading their values is not timed."""
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.trace import SpanContext

    from shp_trace.readers.traces.decoders.otlp_json import attributes_in

    with Path(traces).open() as file:
        requests = (json.loads(line)["resourceSpans"][0]["scopeSpans"][0] for line in file)
        spans = islice((span for request in requests for span in request["spans"]), int(count))
        given = [(span, attributes_in(span["attributes"])) for span in spans]
    resource, started = TracerProvider().resource, time.perf_counter()
    for first in range(0, len(given), 512):
        batch = [
            ReadableSpan(
                span["name"],
                SpanContext(int(span["traceId"], 16), int(span["spanId"], 16), False),
                SpanContext(int(span["traceId"], 16), int(span["parentSpanId"] or "0", 16), False),
                resource,
                attributes,
                start_time=int(span["startTimeUnixNano"]),
                end_time=int(span["endTimeUnixNano"]),
            )
            for span, attributes in given[first : first + 512]
        ]
        encode_spans(batch).SerializeToString()
    return len(given) / (time.perf_counter() - started)


def span_and_appends(count: str) -> float:
    """Children a second, if a child were one SDK span and two locked appends of a record."""
    tracer = TracerProvider().get_tracer("baseline")
    data = {"agent": "helper", "depth": 1, "definitionHash": "a" * 64, "allowanceUSD": 0.25}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        for _ in range(int(count)):
            with tracer.start_as_current_span("invoke_agent helper", attributes=data) as span:
                for type in ("subagent.start", "subagent.final"):
                    record = {"type": type, "spanId": f"{span.get_span_context().span_id:x}"}
                    with Path(folder, "events").open("ab") as file:
                        fcntl.flock(file, fcntl.LOCK_EX)
                        file.write(json.dumps(record | {"data": data}).encode() + b"\n")
        return int(count) / (time.perf_counter() - started)


def children(count: str) -> float:
    """Children a second, each with a metered invoker that does nothing."""
    from dispatcher import Limits, Tree

    with tempfile.TemporaryDirectory() as folder:
        agent = Path(folder, "helper.md")
        agent.write_text("---\nname: helper\ndescription: Helps.\n---\nHelp.\n")
        options = {"events": Path(folder, "events"), "tracer_provider": TracerProvider()}
        with Tree(limits=Limits(max_fan_out=int(count)), **options) as tree:
            started = time.perf_counter()
            for _ in range(int(count)):
                assert tree.dispatch(agent, "Go.", invoker=lambda _: "", metered=True).completed
            return int(count) / (time.perf_counter() - started)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
