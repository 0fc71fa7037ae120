"""Tells a file's format from its records."""

import re
import zlib
from pathlib import Path

from shp_trace.core.errors import InputError
from shp_trace.readers.lines import BOM, DamagedFile, open_bytes

STREAM, CLAUDE_CODE, OTLP = "stream", "claude-code", "otlp"

_HEAD_BYTES = 8192
_MOST_LINES, _MOST_BYTES = 200, 16 * 2**20

# A quote inside a JSON string has a backslash before it, so these match keys only.
_STREAM = re.compile(rb'"schemaVersion"\s*:')
_TYPE = re.compile(rb'"type"\s*:')
_TIME = re.compile(rb'"timestamp"\s*:')
_DATA = re.compile(rb'"data"\s*:')
_STREAM_TYPE = re.compile(rb'"type"\s*:\s*"(?:(?:tree|subagent|turn|model|tool)\.\w+|usage|final)"')
_SESSION = re.compile(rb'"sessionId"\s*:\s*"([^"\\]+)"')
_OTLP = re.compile(
    rb'"(?:resourceSpans|resource_spans|scopeSpans|instrumentationLibrarySpans)"\s*:'
    rb'|"batches"\s*:\s*\[\s*\{\s*"resource"'
)
# A request's first field is resource_spans, whose own first is the resource or its spans.
_PROTOBUF = re.compile(rb"(?:[\x00-\x1f]...)??\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]", re.DOTALL)
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1a]")


def recognise(path: Path, name: str) -> tuple[str | None, str | None]:
    """Give a file's format, None if it is no log, and the session of a transcript."""
    try:
        with open_bytes(path) as file:
            head = file.read(_HEAD_BYTES)
        if head[:2] in (b"\xff\xfe", b"\xfe\xff") or b"\0\0" in (head[0:4:2], head[1:4:2]):
            _refuse_wide_text(head, name)
        if is_protobuf(head):
            return OTLP, None
        return _by_lines(path, name, head)
    except (EOFError, zlib.error) as error:
        # Too little is left to tell by the usual read; the reader will name the damage.
        with open_bytes(path) as file:
            try:
                return _of_line(file.read1(_HEAD_BYTES))  # type: ignore[attr-defined]
            except (EOFError, zlib.error):
                raise DamagedFile(f"{name}: damaged or cut short ({error}).") from error
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror or error}.") from error


def is_protobuf(head: bytes) -> bool:
    """Say whether a file begins as an OTLP request does, bare or after its length."""
    return bool(_PROTOBUF.match(head) and _NOT_TEXT.search(head) and b"\x12" in head)


def _by_lines(path: Path, name: str, head: bytes) -> tuple[str | None, str | None]:
    text = head.removeprefix(BOM).lstrip()
    # A file that was cut at its head may begin in the middle of a long line.
    within_a_line = len(head) == _HEAD_BYTES and b"\n" not in text and not _NOT_TEXT.search(text)
    if not (text.startswith((b"{", b"[")) or b"\n{" in text or within_a_line):
        return None, None
    with open_bytes(path) as file:
        left = _MOST_BYTES
        for _ in range(_MOST_LINES):
            line = file.readline(left)
            left -= len(line)
            if not line:
                break
            if (found := _of_line(line))[0]:
                if found[0] != OTLP and line.removeprefix(BOM).lstrip().startswith(b"["):
                    break
                if found[0] != OTLP and b"}\r{" in line:
                    raise InputError(
                        f"{name}:1: this log's lines end in a carriage return alone, and they "
                        "need a line feed. `tr '\\r' '\\n'` converts it."
                    )
                return found
    if text.startswith((b"{", b"[")) and _OTLP.search(text):
        return OTLP, None
    if text.startswith((b"{", b"[")) and _of_record(text)[0]:
        raise InputError(
            f"{name}:1: this log is pretty-printed or wrapped in an array, and it needs one "
            f"record on each line. `jq -c 'if type == \"array\" then .[] else . end'` mends it."
        )
    return None, None


def _of_line(line: bytes) -> tuple[str | None, str | None]:
    start = line[:64].removeprefix(BOM).lstrip()
    # A tool's result in a log may be a trace, so the log's own keys come first.
    if start.startswith((b"{", b"[")) and (found := _of_record(line))[0]:
        return found
    traces = start.startswith((b"{", b"[", b'"')) and _OTLP.search(line, 0, _HEAD_BYTES)
    return (OTLP if traces else None), None


def _of_record(text: bytes) -> tuple[str | None, str | None]:
    if not _TYPE.search(text):
        return None, None
    if _STREAM_TYPE.search(text) and _DATA.search(text) and not _SESSION.search(text):
        return STREAM, None
    if _STREAM.search(text) and _TIME.search(text):
        return STREAM, None
    if session := _SESSION.search(text):
        return CLAUDE_CODE, session[1].decode(errors="replace")
    return None, None


def _refuse_wide_text(head: bytes, name: str) -> None:
    narrow = head.replace(b"\0", b"")
    if _of_record(narrow)[0] or _OTLP.search(narrow):
        raise InputError(
            f"{name}:1: this log is saved as UTF-16 or UTF-32, and it has to be UTF-8. "
            f"`iconv -f UTF-16 -t UTF-8` converts it."
        )
