"""The tools that read and change one file."""

import os
import secrets
import shutil
import stat
import threading
from pathlib import Path

from pydantic import Field

from dispatcher.tools.tool import MAX_RESULT_CHARS, BuiltIn, Scope, ToolError
from shp_trace.core.access import Access, path_access

MAX_FILE_BYTES = 32 * 2**20
_MARK = "[redacted:"
_PAGE_CHARS = MAX_RESULT_CHARS - 200  # Leaves room for the note on how to read on.
# Children run side by side, and two changes to one file must not lose either.
_CHANGING = threading.Lock()


def read_bytes(path: str) -> bytes:
    """Read a regular file, with no waiting on a pipe and no following of a link made just now."""
    safely = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | safely)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{path} is not a regular file.")
        if status.st_size > MAX_FILE_BYTES:
            raise ToolError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB.")
        return file.read(MAX_FILE_BYTES)


def read_text(path: str) -> str:
    """Read a UTF-8 file for showing, with plain line ends."""
    data = read_bytes(path)
    if b"\0" in data:
        raise ToolError(f"{path} is not UTF-8 text: it is binary, or UTF-16.")
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def lines_of(text: str) -> list[str]:
    """Split as editors number lines; `splitlines` would also split at a form feed."""
    return text.removesuffix("\n").split("\n") if text else []


def _replace(path: Path, data: bytes) -> None:
    """Swap in a new file, so a failure leaves the old one and no hard link is written through."""
    exists = path.exists()
    if exists and not (path.is_file() and os.access(path, os.W_OK)):
        raise ToolError(f"{path} is not a file that can be written.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".shp-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if exists:
                shutil.copymode(path, draft)
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _check_holds_no_secret(path: str, scope: Scope) -> None:
    """A model that writes back what it read would put the marks in the secrets' place."""
    text = read_text(path) if Path(path).is_file() else ""
    if scope.redact(text) != text:
        raise ToolError("That would replace text that was redacted with its mark. Use edit_file.")


class ReadFile(BuiltIn):
    """Read a text file."""

    path: str
    offset: int = Field(1, ge=0, description="The first line, counting from 1")
    limit: int = Field(2000, ge=1, description="The most lines to give")

    def needs(self, folder: Path) -> list[Access]:
        return [path_access("Read", folder, self.path)]

    def run(self, target: str, scope: Scope) -> str:
        # Redacted whole: one page of a private key would not be recognised as one.
        lines = lines_of(scope.redact(read_text(target)))
        start = max(self.offset - 1, 0)
        if start >= len(lines):
            return f"[The file has {len(lines)} lines.]"
        page = "\n".join(lines[start : start + self.limit])
        if len(page) > _PAGE_CHARS:
            whole_lines, cut, _ = page[:_PAGE_CHARS].rpartition("\n")
            page = whole_lines if cut else page[:_PAGE_CHARS] + " [The line is cut here.]"
        end = start + page.count("\n") + 1
        if end < len(lines):
            page += f"\n[Lines {start + 1} to {end} of {len(lines)}. Read on at offset {end + 1}.]"
        return page


class WriteFile(BuiltIn):
    """Write a text file, making its folders if need be."""

    contract_kind = "FileMutation"
    path: str
    content: str
    append: bool = False

    def needs(self, folder: Path) -> list[Access]:
        return [path_access("Write", folder, self.path)]

    def run(self, target: str, scope: Scope) -> str:
        data = self.content.encode()
        with _CHANGING:
            if not self.append and _MARK in self.content:
                _check_holds_no_secret(target, scope)
            before = read_bytes(target) if self.append and Path(target).exists() else b""
            _replace(Path(target), before + data)
        return f"Wrote {len(data)} bytes to {self.path}."


class EditFile(BuiltIn):
    """Replace a piece of text that occurs exactly once in a file."""

    contract_kind = "FileMutation"
    path: str
    old_string: str = Field(min_length=1)
    new_string: str

    def needs(self, folder: Path) -> list[Access]:
        return [path_access(kind, folder, self.path) for kind in ("Write", "Read")]

    def run(self, target: str, scope: Scope) -> str:
        old, new = self.old_string.encode(), self.new_string.encode()
        with _CHANGING:
            data = read_bytes(target)
            # read_file shows plain line ends, so that is what the model writes.
            if b"\r\n" in data and (b"\n" not in old or old not in data):
                old, new = (t.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for t in (old, new))
            # Counted in what the model may see, or a secret could be spelled out guess by guess.
            seen = scope.redact(data.decode(errors="surrogateescape"))
            count = seen.count(old.decode())
            if count == 1 and data.count(old) != 1:
                raise ToolError("oldString overlaps text that was redacted. Choose other text.")
            if count != 1:
                raise ToolError(f"oldString occurs {count} times in {self.path}, not once.")
            _replace(Path(target), data.replace(old, new))
        return f"Edited {self.path}."


class CreateDirectory(BuiltIn):
    """Make a folder, and any folders above it."""

    contract_kind = "FileMutation"
    path: str

    def needs(self, folder: Path) -> list[Access]:
        return [path_access("Write", folder, self.path)]

    def run(self, target: str, scope: Scope) -> str:
        Path(target).mkdir(parents=True, exist_ok=True)
        return f"Made {self.path}."
