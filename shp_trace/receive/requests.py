"""Turns the body of an OTLP request into its shallow message, or says why not."""

import base64
import gzip
import io
import json
import re
import zlib
from typing import Any, NamedTuple

from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from shp_trace.core.errors import ShpTraceError
from shp_trace.receive.shallow import shallow

MAX_BODY_BYTES = 64 * 2**20  # What OTLP advises, and the most that the Python SDK sends.

_ID_DIGITS = {"traceId": 32, "spanId": 16, "parentSpanId": 16}
_ID_DIGITS |= {"trace_id": 32, "span_id": 16, "parent_span_id": 16}
_HEX = re.compile("[0-9a-fA-F]+")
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
    "traces", "span", TracesData, "trace.v1.TraceService", "resource_spans", "scope_spans", "spans"
)
LOGS = Signal(
    "logs",
    "log record",
    LogsData,
    "logs.v1.LogsService",
    "resource_logs",
    "scope_logs",
    "log_records",
)
SIGNALS = (TRACES, LOGS)
_SHALLOW = {signal.name: shallow(signal.message) for signal in SIGNALS}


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
        message = _SHALLOW[signal.name].FromString(body)
    except DecodeError:
        raise not_protobuf(signal) from None
    message.DiscardUnknownFields()  # Nobody can say what they hold.
    return message


def from_json(signal: Signal, body: bytes) -> Any:
    try:
        if _SURROGATE.search(body):  # JavaScript cuts text between the halves of an emoji.
            body = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
        document = json.loads(body, object_hook=_as_protobuf_json)
        # Unknown keys are ignored, so any other object would pass for an empty request.
        camel = signal.message.DESCRIPTOR.fields_by_name[signal.resources].json_name
        if not document.keys() or document.keys() & {signal.resources, camel}:
            message = ParseDict(document, signal.message(), ignore_unknown_fields=True)
            return from_protobuf(signal, message.SerializeToString())
    except json.JSONDecodeError as error:
        raise Refused(400, f"The body is not JSON, at line {error.lineno}.") from None
    except (ParseError, ValueError, AttributeError, TypeError, RecursionError):
        pass
    raise Refused(400, f"The body is not OTLP {signal.name} in JSON.")


def _as_protobuf_json(message: dict[str, Any]) -> dict[str, Any]:
    """OTLP writes ids in hex, which protobuf would take for base64 with no error."""
    for name in message.keys() & _ID_DIGITS.keys():
        given, digits = message[name], _ID_DIGITS[name]
        if isinstance(given, str) and len(given) <= digits and _HEX.fullmatch(given):
            message[name] = base64.b64encode(bytes.fromhex(given.zfill(digits))).decode()
    if isinstance(message.get("attributes"), dict):  # ShellPilot writes a list of one as that one.
        message["attributes"] = [message["attributes"]]
    return message
