"""Finds the reader that claims a file."""

import re
import zlib
from collections.abc import Iterator
from itertools import islice

from shp_trace.core.errors import InputError
from shp_trace.readers.lines import BOM, CR, NOT_TEXT, DamagedFile, head_of, open_bytes
from shp_trace.readers.protocol import Claim
from shp_trace.readers.registry import READERS

Found = tuple[str, Claim] | None

_HEAD_BYTES = 8192
_MOST_LINES, _MOST_BYTES = 2000, 16 * 2**20
_ZEROED = bytes(4)  # A crash may leave zeros where a block of a file was never written.
_OPEN_LINE = re.compile(rb"[^\n]*[^}\s][ \t\r]*\n")


def recognise(path: str, name: str, size: int) -> Found:
    """Give a file's format with its reader's claim, or None if it is no log."""
    try:
        head = head_of(path, _HEAD_BYTES, size)
        # The usual case of `_by_lines`, which has a cost for each of many small files.
        first = head[: head.find(b"\n") + 1]
        if first.startswith(b'{"') and CR not in first and (found := _claimed(first, path)):
            return found
        is_wide = head[:2] in (b"\xff\xfe", b"\xfe\xff") or b"\0\0" in (head[0:4:2], head[1:4:2])
        if is_wide and not head.startswith(_ZEROED):
            _refuse_wide_text(head, path, name)
        found = None if head.startswith(b"{") else _binary(head, path)
        return found or _by_lines(path, name, head)
    except (EOFError, zlib.error) as error:
        # Too little is left to tell by the usual read; the reader will name the damage.
        with open_bytes(path) as file:
            try:
                return _claimed(file.read1(_HEAD_BYTES), path)  # type: ignore[attr-defined]
            except (EOFError, zlib.error):
                raise DamagedFile(f"{name}: damaged or cut short ({error}).") from error
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror or error}.") from error


def _claimed(head: bytes, path: str) -> Found:
    for format, reader in READERS.items():
        if claim := reader.claims(head, path):
            return format, claim
    return None


def _binary(head: bytes, path: str) -> Found:
    found = _claimed(head, path) if NOT_TEXT.search(head) else None
    return found if found and not found[1].by_line else None


def _by_lines(path: str, name: str, head: bytes) -> Found:
    text = head.removeprefix(BOM).lstrip()
    opens = text.startswith((b"{", b"["))
    # A file that was cut at its head may begin in the middle of a long line.
    within_a_line = len(head) == _HEAD_BYTES and b"\n" not in text
    within_a_line = within_a_line and (text.startswith(_ZEROED) or not NOT_TEXT.search(text))
    if not (opens or b"\n{" in text or within_a_line):
        return None
    for line in islice(_first_lines(path, head), _MOST_LINES):
        line = line.removeprefix(BOM).lstrip()
        if not (line.startswith((b"{", b"[", b'"')) and (found := _claimed(line, path))):
            continue
        if found[1].by_line and not line.startswith(b"{"):
            break
        if found[1].by_line and CR in line and b"}\r{" in line:
            raise InputError(
                f"{name}:1: this log's lines end in a carriage return alone, and they "
                "need a line feed. `tr '\\r' '\\n'` converts it."
            )
        return found
    found = _claimed(text, path) if opens else None
    if found and found[1].by_line:
        if text.startswith(b"{") and not _OPEN_LINE.match(text):
            return None  # Its lines are whole, and only look like that format's when run together.
        raise InputError(
            f"{name}:1: this log is pretty-printed or wrapped in an array, and it needs one "
            f"record on each line. `jq -c 'if type == \"array\" then .[] else . end'` mends it."
        )
    return found


def _first_lines(path: str, head: bytes) -> Iterator[bytes]:
    """Most files are known by a line of their head, and need not be opened again."""
    start = 0
    while end := head.find(b"\n", start) + 1:
        yield head[start:end]
        start = end
    with open_bytes(path) as file:
        left = _MOST_BYTES - len(file.read(start))
        while line := file.readline(left):
            left -= len(line)
            yield line
        # One very long line must not hide a log.
        while (rest := file.readline(_MOST_BYTES)) and not rest.endswith(b"\n"):
            pass
        yield from file.read(_MOST_BYTES).splitlines(keepends=True)


def _refuse_wide_text(head: bytes, path: str, name: str) -> None:
    narrow = head.replace(b"\0", b"").lstrip(b"\xfe\xff \t\r\n")
    if narrow.startswith((b"{", b"[")) and _claimed(narrow, path):
        raise InputError(
            f"{name}:1: this log is saved as UTF-16 or UTF-32, and it has to be UTF-8. "
            f"`iconv -f UTF-16 -t UTF-8` converts it."
        )
