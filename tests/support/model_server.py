"""Loopback HTTP servers for tests, one of which speaks OpenAI's chat API."""

import contextlib
import json
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE_SEC = 60  # Only a test that has already failed waits this long.


@dataclass
class Response:
    """What to send. A status of None closes the connection with no reply.

    A body that is an iterator is sent as its chunks come, and ends when the connection does.
    """

    body: object = b""
    status: int | None = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    path: str
    headers: object
    body: dict | None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        received = Received(self.path, self.headers, json.loads(raw) if raw else None)
        self.server.received.append(received)
        response = self.server.respond(received)
        if not isinstance(response, Response):
            response = Response(response)
        if response.status is None:
            return
        body, headers = response.body, response.headers
        if not isinstance(body, bytes | Iterator):
            body = json.dumps(body).encode()
            headers = {"Content-Type": "application/json"} | headers
        if isinstance(body, bytes):
            body, headers = [body], headers | {"Content-Length": len(body)}
        with contextlib.suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            for chunk in body:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class LoopbackServer(ThreadingHTTPServer):
    """Answers each request with `respond(received)`: a `Response`, or just its body."""

    request_queue_size = 128

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.received = respond, []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def scripted(*replies):
    """A server that gives the replies in turn. A function is called with the request."""
    remaining = iter(replies)

    def respond(received):
        reply = next(remaining)
        return reply(received) if callable(reply) else reply

    return LoopbackServer(respond)


def dripping():
    """A body that never ends and is never silent for long, as a proxy's keep-alive is."""
    for _ in range(PATIENCE_SEC * 100):
        time.sleep(0.01)
        yield b" "


def tool_call(name, arguments, call_id=None):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call_id = call_id or f"call_{uuid.uuid4().hex[:8]}"
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def completion(text=None, *calls, tokens=(100, 10), finish_reason=None):
    """A chat completion. `tokens` is the usage, in and out, or None for a reply without any."""
    message = {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
    reason = finish_reason or ("tool_calls" if calls else "stop")
    reply = {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 1,
        "model": "test-model",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
    }
    if tokens:
        counts = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
        reply["usage"] = counts | {"total_tokens": sum(tokens)}
    return reply
