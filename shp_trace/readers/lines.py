"""Opens an input file, compressed or not, and cuts it into numbered lines."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, repeat
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO, cast

from shp_trace.core.errors import InputError
from shp_trace.readers.decoding import BadLine, LineDecoder, Record
from shp_trace.readers.protocol import Place, Resume, Sink, Source

MAX_LINE_BYTES = 64 * 2**20
BOM = b"\xef\xbb\xbf"
CR = ord("\r")  # `in` finds a number ten times as quickly as it does bytes.
NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_CHUNK_BYTES = 2**20
_FOR_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_GZIP, ZSTD = _PACKED = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"

Records = Iterator[tuple[int, bytes, Record]]


class DamagedFile(InputError):
    """A compressed file that cannot be read to its end."""


def is_compressed(path: str) -> bool:
    with io.FileIO(path) as file:
        return file.read(4).startswith(_PACKED)


def open_bytes(path: str | Path) -> BinaryIO:
    """Open a file for its content. Its first bytes, not its name, say how it is compressed."""
    file = open(path, "rb")  # noqa: SIM115
    magic = file.peek(4)
    if not magic.startswith(_PACKED):
        return file
    file.close()
    return cast(BinaryIO, gzip.open(path)) if magic.startswith(_GZIP) else open_zstd(Path(path))


def head_of(path: str, size: int, stored: int) -> bytes:
    """Give the first bytes of the content of a file of `stored` bytes."""
    head = first_bytes(path, size)
    if len(head) == min(size, stored) and not head.startswith(_PACKED):
        return head
    with open_bytes(path) as file:
        return file.read(size)


def first_bytes(path: str | Path, size: int) -> bytes:
    """A file object costs more than reading a small log. This may give less than there is."""
    file = os.open(path, _FOR_READING)
    try:
        return os.read(file, size)
    finally:
        os.close(file)


def _small_file(path: str | Path, size: int) -> bytes | None:
    """Read a small file at once, unless it is compressed or has another size by now."""
    if size >= _CHUNK_BYTES:
        return None
    whole = first_bytes(path, size + 1)
    return whole if len(whole) == size and not whole.startswith(_PACKED) else None


def open_zstd(packed: Path | bytes) -> BinaryIO:
    import pyarrow as pa

    source = str(packed) if isinstance(packed, Path) else pa.py_buffer(packed)
    return io.BufferedReader(pa.input_stream(source, compression="zstd"))


def chunks(path: str | Path, name: str, offset: int = 0) -> Iterator[bytes]:
    """Give a file's content piece by piece, up to any damage."""
    status = os.stat(path)
    # A pipe cannot be read again if the shorter way fails.
    if not offset and S_ISREG(status.st_mode) and (whole := _small_file(path, status.st_size)):
        yield whole
        return
    with open_bytes(path) as file:
        try:
            if file.seekable():
                offset -= file.seek(offset)
            while offset and (passed := file.read(min(offset, _CHUNK_BYTES))):
                offset -= len(passed)
            while chunk := cast(io.BufferedReader, file).read1(_CHUNK_BYTES):
                yield chunk
        except (EOFError, OSError, zlib.error) as error:
            raise DamagedFile(f"{name}: damaged or cut short ({error}).") from error


def text_blocks(
    path: str | Path,
    name: str,
    seen: Callable[[bytes], None] | None = None,
    limit: int = MAX_LINE_BYTES,
    resume: Resume | None = None,
    skip: Callable[[int, str], None] | None = None,
) -> Iterator[tuple[int, bytes]]:
    """Give blocks of lines with line feeds between them, each with the number of its first.

    A line over the limit is an error, unless there is `skip` to tell of it. It is then left empty.
    """
    offset, number, begun = resume or (0, 1, b"")
    held, held_bytes, text = [begun], len(begun), None
    for chunk in chunks(path, name, offset):
        if text is not None:  # Counted only now, since most files are one block.
            # `count` looks at one byte at a time, and takes five times as long.
            number, text = number + len(text) - len(text.replace(b"\n", b"")) + 1, None
        if seen:
            seen(chunk)
        first, last = chunk.find(b"\n"), chunk.rfind(b"\n")
        held_bytes += len(chunk) if first < 0 else first
        if held_bytes > limit:
            cause = f"this line is over {limit // 2**20} MiB, the limit for one line"
            if not skip:
                raise InputError(f"{name}:{number}: {cause}.")
            if held:
                skip(number, cause)
            held = []
            if first < 0:
                continue
            chunk, last = chunk[first:], last - first
        if first < 0:
            held.append(chunk)
            continue
        text = _plain(b"".join([*held, memoryview(chunk)[:last]]), number)
        held, held_bytes = [chunk[last + 1 :]], len(chunk) - last - 1
        yield number, text
    if held_bytes:
        number += 0 if text is None else text.count(b"\n") + 1
        yield number, _plain(b"".join(held), number)


def _plain(text: bytes, number: int) -> bytes:
    if CR in text:
        text = text.replace(b"\r\n", b"\n").removesuffix(b"\r")
    return text.removeprefix(BOM) if number == 1 else text


def lines_in(text: bytes) -> list[bytes]:
    # Several times as quick as split, which looks at one byte at a time.
    lines = list(map(bytes.removesuffix, io.BytesIO(text), repeat(b"\n")))
    return lines if text and not text.endswith(b"\n") else [*lines, b""]


def numbered_lines(
    path: str | Path,
    name: str | None = None,
    seen: Callable[[bytes], None] | None = None,
    limit: int = MAX_LINE_BYTES,
) -> Iterator[tuple[int, bytes]]:
    """Give each line that is not blank, with its number."""
    for first, text in text_blocks(path, name or str(path), seen, limit):
        for number, line in enumerate(lines_in(text), first):
            if line and not line.isspace():
                yield number, line


def blocks_of(source: Source, out: Sink, *, may_skip: bool = True) -> Iterator[tuple[int, bytes]]:
    """Give a source's blocks of lines, while measuring it and reporting any damage."""

    def skip(line: int, cause: str) -> None:
        out.problem(Place(source.source_id, line), "long_line", cause, skipped=True)

    block, resume = None, source.resume
    with source.being_read(out.wants("hashes")):
        try:
            for block in text_blocks(
                source.path,
                source.file,
                source.seen,
                resume=resume,
                skip=skip if may_skip else None,
            ):
                yield block
        except DamagedFile:
            begun = resume.line if resume else 1
            report_damage(source, block[0] + block[1].count(b"\n") + 1 if block else begun, out)


def records_of(source: Source, decode: LineDecoder[Record], out: Sink) -> Records[Record]:
    """Give each line of another program's log, with its number and its record.

    A line keeps its line feed, since cutting that off would copy the whole log once more. A small
    file is decoded now, unless hashes are wanted.
    """
    if not out.wants("hashes") and (whole := _small_file(source.path, source.stored)):
        source.seen(whole)
        return _decoded(source, 1, io.BytesIO(_plain(whole, 1)).readlines(), decode, out)
    return chain.from_iterable(_by_block(source, decode, out))


def records_by_source(
    group: Sequence[Source], decode: LineDecoder[Record], out: Sink
) -> Iterable[tuple[Source, Records[Record]]]:
    """Decode a small group now, to be gone through `later`, and a large one as it is needed."""
    each = ((source, records_of(source, decode, out)) for source in group)
    return list(each) if sum(source.stored for source in group) < _CHUNK_BYTES else each


def _by_block(source: Source, decode: LineDecoder[Record], out: Sink) -> Iterator[Records[Record]]:
    for first, text in blocks_of(source, out):
        lines = io.BytesIO(text).readlines()
        yield _decoded(source, first, lines, decode, out)
        out.scan(source, first, lines)


def _decoded(
    source: Source, first: int, lines: list[bytes], decode: LineDecoder[Record], out: Sink
) -> Records[Record]:
    if records := decode.all(lines):
        return zip(count(first), lines, records)
    return _one_by_one(source, enumerate(lines, first), decode, out)


def _one_by_one(
    source: Source, lines: Iterable[tuple[int, bytes]], decode: LineDecoder[Record], out: Sink
) -> Records[Record]:
    for number, line in lines:
        try:
            yield number, line, decode(line)
        except BadLine as fault:
            if line.strip():
                out.problem(Place(source.source_id, number, text=line), *fault.args, skipped=True)


def report_damage(source: Source, line: int, out: Sink) -> None:
    cause = "the compressed file is damaged or cut short here, and the rest is lost"
    out.problem(Place(source.source_id, line), "damaged_file", cause, skipped=True)
