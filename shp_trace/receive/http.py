"""OTLP over HTTP."""

import asyncio

from google.protobuf.json_format import MessageToJson
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from shp_trace.receive import requests
from shp_trace.receive.intake import AT_ONCE, Intake
from shp_trace.receive.requests import SIGNALS, Refused

BODY_TIMEOUT_S = 30

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_DECODERS = {_JSON: requests.from_json, _PROTOBUF: requests.from_protobuf}
_PATHS = {f"/v1/{signal.name}": signal for signal in SIGNALS}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}}


class App:
    """An ASGI app that answers in the encoding of the request."""

    def __init__(self, intake: Intake) -> None:
        self._intake, self._turns = intake, asyncio.Semaphore(AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            await self._take(request, type)
            reply = Response(b"{}" if type == _JSON else b"", media_type=type)
        except ClientDisconnect:
            return
        except Refused as refusal:
            self._intake.report(refusal)
            reply = _reply_to(refusal, type)
        await reply(scope, receive, send)

    async def _take(self, request: Request, type: str) -> None:
        self._intake.admit(request.headers)
        if not (signal := _PATHS.get(request.scope["path"])):
            raise Refused(404, "Only /v1/traces and /v1/logs are served, and no metrics.")
        if request.method != "POST":
            raise Refused(405, "OTLP is sent by POST.")
        if type not in _DECODERS:
            raise Refused(415, f"The Content-Type must be {_PROTOBUF} or {_JSON}.")
        if int(request.headers.get("content-length", 0)) > requests.MAX_BODY_BYTES:
            raise requests.too_large()
        encoding = request.headers.get("content-encoding", "").strip().lower()

        def keep(body: bytes) -> None:
            self._intake.keep(signal, _DECODERS[type](signal, requests.unpacked(body, encoding)))

        async with self._turns:
            await asyncio.to_thread(keep, await _body(request))


async def _body(request: Request) -> bytes:
    chunks, size = [], 0
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for chunk in request.stream():
                if (size := size + len(chunk)) > requests.MAX_BODY_BYTES:
                    raise requests.too_large()
                chunks.append(chunk)
    except TimeoutError:
        # Not 408, which exporters do not retry.
        raise Refused(503, f"The body took over {BODY_TIMEOUT_S} s to arrive.") from None
    return b"".join(chunks)


def _reply_to(refusal: Refused, type: str) -> Response:
    status, headers = Status(message=str(refusal)), _HEADERS.get(refusal.status)
    if type == _PROTOBUF:
        return Response(status.SerializeToString(), refusal.status, headers, _PROTOBUF)
    return Response(MessageToJson(status, indent=None), refusal.status, headers, _JSON)
