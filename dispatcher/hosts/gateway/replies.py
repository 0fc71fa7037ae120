"""Reads a reply's bill and tool calls from its bytes, as they pass."""

import json
import re
from contextlib import suppress
from typing import Any

from dispatcher.budget.calls import Receipt
from dispatcher.models.api import Json
from dispatcher.models.receipts import read_status
from dispatcher.models.transport import MAX_REPLY_BYTES
from dispatcher.models.wire import Wire, an_object, joined, objects

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")


class TooLong(Exception):
    """A reply, or one event of a stream, is over `MAX_REPLY_BYTES`."""


class ReplyReader:
    """Keeps a whole reply, but of a stream only the event that is arriving.

    `hide_usage` is for a chat stream whose usage only we asked for. That event has no choices,
    which would break a program that does not expect it.
    """

    def __init__(self, wire: Wire, status: int, is_stream: bool, hide_usage: bool) -> None:
        self._wire, self._status, self._hide_usage = wire, status, hide_usage and is_stream
        self._stream = wire.stream() if is_stream else None
        self._pending = bytearray()

    def passed(self, chunk: bytes) -> bytes:
        """Take the next bytes, and give those that go on to the program."""
        searched = max(len(self._pending) - 3, 0)
        self._pending += chunk
        if len(self._pending) > MAX_REPLY_BYTES:
            raise TooLong
        if self._stream is None:
            return chunk
        start, shown = 0, []
        for end in [found.end() for found in _EVENT_END.finditer(self._pending, searched)]:
            raw, start = self._pending[start:end], end
            self._stream.add(event := _event(raw))
            if event.get("choices") or not event.get("usage"):
                shown.append(raw)
        del self._pending[:start]
        return b"".join(shown) if self._hide_usage else chunk

    def ended(self) -> bytes:
        """Take the end of the reply, and give what is still owed to the program."""
        if self._stream is None or not self._pending:
            return b""
        return self.passed(b"\n\n").removesuffix(b"\n\n")  # Some servers leave this out.

    def reply(self) -> Json:
        """Give the reply as far as it has come."""
        if self._stream:
            return self._stream.reply()
        found = _decoded(self._pending)
        # Gemini streams a list where it is not asked for events.
        return joined(self._wire.stream(), found if isinstance(found, dict) else objects(found))

    def receipt(self, reply: Json) -> Receipt:
        """Read the bill. An error's body counts if it states one."""
        receipt = self._wire.usage(reply)
        if self._status < 300 or receipt.usage or receipt.stated_nano:
            return receipt
        return read_status(self._status, self._pending.decode(errors="replace"))


def _event(raw: bytes | bytearray) -> Json:
    lines = raw.removeprefix(b"\xef\xbb\xbf").splitlines()
    return an_object(_decoded(b"\n".join(line[5:] for line in lines if line.startswith(b"data:"))))


def _decoded(raw: bytes | bytearray) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(raw.decode(errors="replace"))
    return None
