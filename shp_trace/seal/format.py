"""The seal file, version 1. `docs/reference/seals.md` specifies it."""

import codecs
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import IO

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from shp_trace.core.errors import InputError, ShpTraceError
from shp_trace.seal.keys import key_id
from shp_trace.seal.marks import MARK_BYTES, mark

VERSION = 1

# Signed ahead of the hash, so that no signature made for another purpose passes for a seal.
_CONTEXT = b"shp-trace seal 1\n"
_MARKS_PER_ENTRY = 1024
_MAX_ENTRY_BYTES = 65_536


class ForgedSealError(ShpTraceError):
    """A seal is not what the holder of the key signed."""


class Header(msgspec.Struct, tag="shp-trace-seal", rename="camel"):
    """A seal's first line."""

    version: int
    key_id: str = ""
    sealed_at: str = ""
    folder: bool = False


class _Marks(msgspec.Struct, tag="marks"):
    marks: bytes


class SealedFile(msgspec.Struct, tag="file"):
    """One stream as it was sealed. Its marks stand on the lines before."""

    name: str
    lines: int
    sha256: str


class _Signature(msgspec.Struct, tag="signature"):
    ed25519: bytes


_decode = msgspec.json.Decoder(_Marks | SealedFile | _Signature).decode


@dataclass
class Seal:
    """A seal whose signature holds. `files` has each file with the place of its first mark."""

    header: Header
    files: list[tuple[SealedFile, int]]
    spool: IO[bytes]

    def marks(self, file: SealedFile, offset: int) -> Iterator[bytes]:
        """Give the mark of each sealed line of one file."""
        self.spool.seek(offset)
        return (self.spool.read(MARK_BYTES) for _ in range(file.lines))


def write_seal(
    out: IO[bytes],
    streams: Iterable[tuple[str, Iterator[bytes]]],
    key: Ed25519PrivateKey,
    *,
    folder: bool,
) -> list[SealedFile]:
    """Write a seal over the lines of each named stream."""
    signed = hashlib.sha256()

    def write(entry: msgspec.Struct) -> None:
        line = msgspec.json.encode(entry) + b"\n"
        signed.update(line)
        out.write(line)

    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    write(Header(VERSION, key_id(key.public_key()), now, folder))
    files = []
    for name, lines in streams:
        contents, count = hashlib.sha256(), 0
        while marks := [_taken(line, contents) for line in islice(lines, _MARKS_PER_ENTRY)]:
            write(_Marks(b"".join(marks)))
            count += len(marks)
        files.append(SealedFile(name, count, contents.hexdigest()))
        write(files[-1])
    write(_Signature(key.sign(_CONTEXT + signed.digest())))
    return files


def _taken(line: bytes, contents: "hashlib._Hash") -> bytes:
    contents.update(line + b"\n")
    return mark(line)


def read_seal(path: Path, key: Ed25519PublicKey, spool: IO[bytes]) -> Seal:
    """Read a seal once, copying its marks to `spool`, so that what is used is what was signed."""
    with path.open("rb") as file:
        raw = iter(lambda: file.readline(_MAX_ENTRY_BYTES), b"")
        lines = filter(None, (line.removeprefix(codecs.BOM_UTF8).strip() for line in raw))
        first = next(lines, b"")
        seal = Seal(_header(first, path, key), [], spool)
        signed, offset = hashlib.sha256(first + b"\n"), 0
        try:
            for line in lines:
                entry = _decode(line)
                if isinstance(entry, _Signature):
                    key.verify(entry.ed25519, _CONTEXT + signed.digest())
                    if next(lines, None) is None:
                        return seal
                    break
                signed.update(line + b"\n")
                if isinstance(entry, _Marks):
                    spool.write(entry.marks)
                else:
                    seal.files.append((entry, offset))
                    offset = spool.tell()
        except (ValueError, RecursionError, InvalidSignature):
            pass
    raise ForgedSealError("the seal was changed after it was signed, so it proves nothing")


def _header(line: bytes, path: Path, key: Ed25519PublicKey) -> Header:
    try:
        header = msgspec.json.decode(line, type=Header)
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not a seal.") from None
    if header.version != VERSION:
        raise InputError(
            f"{path} is a seal of version {header.version}, and this shp-trace reads version "
            f"{VERSION}. Upgrade shp-trace."
        )
    if header.key_id != key_id(key):
        raise ForgedSealError(
            f"the seal names key {header.key_id[:32]}, and the key given is {key_id(key)}"
        )
    return header
