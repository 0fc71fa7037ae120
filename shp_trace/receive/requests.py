"""Turns the body of an OTLP request into its shallow message, or says why not."""

import gzip
import io
import json
import re
import zlib
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from google.protobuf.json_format import ParseError
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from shp_trace.core.errors import ShpTraceError
from shp_trace.receive.otlp_json import fill, outline_of
from shp_trace.receive.shallow import shallow

MAX_BODY_BYTES = 64 * 2**20  # What OTLP advises, and the most that the Python SDK sends.

_MISSHAPEN = (ParseError, ValueError, AttributeError, TypeError, OverflowError, RecursionError)
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


class Signal(NamedTuple):
    """A kind of telemetry, and the fields that lead from its message to its items."""

    name: str
    item: str
    message: Any
    service: str
    resources: str
    scopes: str
    items: str


TRACES = Signal(
    "traces",
    "span",
    shallow(TracesData),
    "trace.v1.TraceService",
    "resource_spans",
    "scope_spans",
    "spans",
)
LOGS = Signal(
    "logs",
    "log record",
    shallow(LogsData),
    "logs.v1.LogsService",
    "resource_logs",
    "scope_logs",
    "log_records",
)
SIGNALS = (TRACES, LOGS)


class Refused(ShpTraceError):
    """Nothing of a request was kept. `status` is HTTP's, and the words quote none of its body."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def too_large() -> Refused:
    most = f"{MAX_BODY_BYTES // 2**20} MiB"
    return Refused(413, f"A request may hold {most}, packed or unpacked. Send smaller batches.")


def not_protobuf(signal: Signal) -> Refused:
    return Refused(400, f"The body is not OTLP {signal.name} in protobuf.")


def unpacked(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise Refused(415, "The Content-Encoding must be gzip or deflate, or absent.")
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
        else:
            body = (inflater := zlib.decompressobj()).decompress(body, MAX_BODY_BYTES + 1)
            if not inflater.eof and len(body) <= MAX_BODY_BYTES:
                raise EOFError
    except (OSError, EOFError, zlib.error):
        raise Refused(400, f"The body is not whole {encoding}.") from None
    if len(body) > MAX_BODY_BYTES:
        raise too_large()
    return body


def from_protobuf(signal: Signal, body: bytes) -> Any:
    try:
        message = signal.message.FromString(body)
    except DecodeError:
        raise not_protobuf(signal) from None
    message.DiscardUnknownFields()  # Nobody can say what they hold.
    return message


def from_json(signal: Signal, body: bytes) -> Any:
    with suppress(*_MISSHAPEN):
        outline = msgspec.json.decode(body, type=outline_of(signal.message.DESCRIPTOR))
        fill(message := signal.message(), outline)
        return message
    try:
        if _SURROGATE.search(body):  # JavaScript cuts text between the halves of an emoji.
            body = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
        document = json.loads(body)
        # Unknown keys are ignored, so any other object would pass for an empty request.
        camel = signal.message.DESCRIPTOR.fields_by_name[signal.resources].json_name
        if not document.keys() or document.keys() & {signal.resources, camel}:
            fill(message := signal.message(), document)
            return message
    except json.JSONDecodeError as error:
        raise Refused(400, f"The body is not JSON, at line {error.lineno}.") from None
    except _MISSHAPEN:
        pass
    raise Refused(400, f"The body is not OTLP {signal.name} in JSON.")
