"""A stand-in for all three providers, on loopback. It keeps the true bill by its own arithmetic."""

import json
import re
import select
import threading
import time
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import provider_replies as replies

# Nano-dollars for a token of fresh input, of cached input and of output.
RATES = {
    "acme": (3000, 300, 15000),
    "claude-opus-5-6": (4000, 200, 20000),
    "claude-sonnet-4-6": (3000, 300, 15000),
    "claude-haiku-5-5": (100, 10, 500),
    "gpt-6.3-astra": (8000, 400, 40000),
    "gemini-3.1-pro-preview-customtools": (2000, 200, 12000),
    "gemini-3.8-flash": (750, 75, 3750),
    "gemini-3.5-flash-lite": (300, 30, 2500),
}
PRICES = "".join(
    f'["{model}"]\ninput = {fresh / 1000}\ncache_read = {cached / 1000}\noutput = {out / 1000}\n'
    for model, (fresh, cached, out) in RATES.items()
)
_APIS = {
    "/v1/messages": replies.messages,
    "/v1/responses": replies.responses,
    "/v1/chat/completions": replies.chat,
    r"/v1(beta)?/models/.*enerateContent": replies.gemini,
}
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")


@dataclass
class Turn:
    """What the model does. An `output` above the request's cap is cut to it."""

    text: tuple = ("The ", "answer.")
    calls: tuple = ()
    output: int = 120
    status: int = 200
    error: str = "No."
    headers: dict = field(default_factory=dict)
    pause_sec: float = 0
    """Before each event, and before a whole reply."""
    stop_after: int | None = None
    """The events that are sent before the reply stalls, or with `breaks`, is broken off."""
    breaks: bool = False
    resume: threading.Event = field(default_factory=threading.Event)


@dataclass
class Seen:
    """One request."""

    method: str
    path: str
    headers: dict
    raw: bytes
    hung_up: threading.Event = field(default_factory=threading.Event)
    sent: bytes = b""

    @property
    def body(self):
        return json.loads(self.raw or "{}")

    @property
    def cap(self):
        fields = (body := self.body) | body.get("generationConfig", {})
        return next(filter(None, map(fields.get, _CAPS)), None)


class Provider(ThreadingHTTPServer):
    """`script` gives the `Turn` for a `Seen`. Four bytes of a request are one token."""

    request_queue_size = 256

    def __init__(self, script=lambda seen: Turn()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.url = script, f"http://127.0.0.1:{self.server_port}"
        self.seen, self.billed, self.counts = [], [], True
        self.lock, self.closing = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        pass  # Clients hang up.

    @property
    def bill(self):
        return Decimal(sum(self.billed)).scaleb(-9)

    @property
    def addresses(self):
        return {"anthropic": self.url, "openai": f"{self.url}/v1", "gemini": self.url}

    @property
    def flags(self):
        """All three upstreams, so that no call can leave the machine."""
        return [f"--upstream={name}={url}" for name, url in self.addresses.items()]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen, path = Seen(self.command, self.path, headers, raw), self.path.partition("?")[0]
        self.server.seen.append(seen)
        if api := next((api for form, api in _APIS.items() if re.fullmatch(form, path)), None):
            self._answer(seen, api, self.server.script(seen))
        elif path.endswith(("_tokens", ":countTokens")) and self.server.counts:
            tokens = len(raw) // 4 + 100
            self._whole(200, {"input_tokens": tokens, "totalTokens": tokens})
        elif path.endswith("/embeddings"):
            tokens = self._billed("acme", replies.Tokens(len(raw) // 4, 0, 0))[1].fresh
            data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
            usage = {"prompt_tokens": tokens, "total_tokens": tokens}
            self._whole(200, {"object": "list", "model": "acme", "data": data, "usage": usage})
        else:
            self._whole(200 if path.endswith("/models") else 404, {"data": []})

    do_GET = do_HEAD = do_POST

    def _billed(self, model, tokens):
        with self.server.lock:
            self.server.billed.append(sum(n * r for n, r in zip(tokens, RATES[model], strict=True)))
            return len(self.server.billed), tokens

    def _answer(self, seen, api, turn):
        if turn.status != 200:
            return self._whole(turn.status, {"error": {"message": turn.error}}, turn.headers)
        body = seen.body
        model = body.get("model") or re.search("models/(.*):", seen.path)[1]
        sent, got = len(seen.raw) // 4, min(turn.output, seen.cap or turn.output)
        number, tokens = self._billed(model, replies.Tokens(sent - sent // 5, sent // 5, got))
        whole, events = api(
            replies.Answer(number, model, [*turn.text], turn.calls, tokens, got < turn.output)
        )
        header = "request-id" if api is replies.messages else "x-request-id"
        headers = {header: f"req_{number:024}"} | turn.headers
        if not (body.get("stream") or "alt=sse" in seen.path):
            time.sleep(turn.pause_sec)
            if turn.stop_after is None or self._goes_on(seen, turn):
                self._whole(200, events if ":stream" in seen.path else whole, headers)
            return None
        if api is replies.chat and not body.get("stream_options", {}).get("include_usage"):
            events.pop()
        end = "\r\n\r\n" if api is replies.gemini else "\n\n"
        texts = [
            (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}{end}"
            for e in events
        ]
        return self._stream(
            seen, turn, texts + ["data: [DONE]\n\n"] * (api is replies.chat), headers
        )

    def _stream(self, seen, turn, texts, headers):
        self._head(
            200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"} | headers
        )
        for place, text in enumerate([*texts, ""]):
            if place == turn.stop_after and not self._goes_on(seen, turn):
                return
            if turn.pause_sec:
                time.sleep(turn.pause_sec)
            seen.sent += (data := text.encode())
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def _goes_on(self, seen, turn):
        while not (turn.breaks or self.server.closing.is_set() or seen.hung_up.is_set()):
            if turn.resume.is_set():
                return True
            if select.select([self.connection], [], [], 0.01)[0]:
                seen.hung_up.set()
        self.close_connection = True
        return False

    def _whole(self, status, body, headers=()):
        data = json.dumps(body).encode()
        self._head(
            status,
            {"content-type": "application/json", "content-length": len(data)} | dict(headers),
        )
        if self.command != "HEAD":
            self.wfile.write(data)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
