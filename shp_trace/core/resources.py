"""What a tool call touched, and the one spelling of a path or a URL that rules are matched with."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

ACCESSES = ("read", "write", "shell", "url", "mcp", "argument")
HOMES = r"/home/[^/]+|/Users/[^/]+|/root|[A-Za-z]:/Users/[^/]+"
_HOME = re.compile(f"(?:{HOMES})(?=/|$)")
_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Access(NamedTuple):
    """One thing that a call touched. With no `resource`, the record does not say which."""

    access: str
    resource: str | None = None
    """A path, a program, a URL without its query, or an MCP tool as `server/tool`."""
    command: str | None = None
    """The outline of the simple command that this access is, or stands in."""
    whole: str | None = None
    """That command with its values. This is content, and is not yet redacted."""


def is_anchored(path: str) -> bool:
    """Say whether a path means the same in every working folder."""
    return path.startswith(("/", "~")) or is_windows(path)


def is_windows(path: str) -> bool:
    """Say whether a path starts at a drive."""
    return bool(_DRIVE.match(path))


def home_of(folder: str) -> str | None:
    """Give the home folder that a folder plainly lies in."""
    return home[0] if (home := _HOME.match(folder)) else None


def path_in(folder: str | None, path: str) -> str:
    """Spell a path from `folder`, with `/` and without `..`. It stays relative if `folder` is.

    The disk is not asked, because a log is often read on another machine.
    """
    folder = folder or ""
    if is_windows(folder) or is_windows(path):
        folder, path = folder.replace("\\", "/"), path.replace("\\", "/")
    if (path == "~" or path.startswith("~/")) and (home := home_of(folder)):
        path = home + path[1:]
    joined = path if is_anchored(path) else posixpath.join(folder, path)
    if joined.startswith("~"):
        top, _, rest = joined.partition("/")
        rest = posixpath.normpath(rest.lstrip("/"))
        return top if rest == "." else f"{top}/{rest}"
    joined = posixpath.normpath(joined)
    return joined[1:] if joined.startswith("//") else joined


def plain_url(url: str) -> str | None:
    """Spell a URL without its credentials, query or fragment. Give None if it has no host."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").rstrip(".")
        host = host if host.isascii() else host.encode("idna").decode()
        port = "" if parts.port in (None, _DEFAULT_PORTS.get(parts.scheme)) else f":{parts.port}"
    except ValueError:
        return None
    if not host or not parts.scheme:
        return None
    path = _without_dots(re.sub("%2e", ".", parts.path, flags=re.IGNORECASE))
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}{_quoted(path)}"


def lax_url(url: str) -> tuple[str, bool]:
    """Give a plain URL as a lax server reads it, and say whether that uncovers a `..`."""
    origin = "/".join(url.split("/")[:3])
    path = url.removeprefix(origin)
    lax = re.sub(";[^/]*", "", unquote(path).replace("\\", "/"))
    return origin + _quoted(posixpath.normpath("/" + lax.lstrip("/"))), ".." in lax.split("/")


def _quoted(path: str) -> str:
    return quote(path, safe="/%:@!$&'()*+,;=", errors="replace")


def _without_dots(path: str) -> str:
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1:] in (["."], [".."]):
        kept.append("")
    return "/" + "/".join(kept)
