"""What a tool call would touch, put in the one form that rules judge and tools then use."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from shp_trace.core.errors import ShpTraceError
from shp_trace.core.resources import lax_url, plain_url

OPERATOR = re.compile(r"[;|&`<>\r\n]|\$\(")
_HOST = re.compile(r"[a-z0-9_.*-]+|[0-9a-f:.]+")


class Denied(ShpTraceError):
    """A gate's no. An execution contract returns or raises it; a user's tool may raise it."""

    def __init__(self, reason: str, code: str = "tool_denied") -> None:
        super().__init__(reason)
        self.reason, self.code = reason, code


@dataclass(frozen=True)
class Access:
    """One thing that a call needs. `kind` is a rule's kind, and `target` what the rule sees.

    `alias` is another spelling of the target, which denies match too.
    """

    kind: str
    target: str
    alias: str | None = None


def path_access(kind: str, folder: Path, path: str) -> Access:
    """Resolve `..` and every link in a path, starting from `folder`."""
    asked = folder / path
    resolved = Path(os.path.realpath(asked))
    # On a loop of links realpath gives up midway, and can leave a live link in what it returns.
    if any(part.is_symlink() for part in (resolved, *resolved.parents)):
        raise Denied(f"The links in {path} cannot be resolved.", "unresolved_path")
    if os.name == "nt" and any(":" in p or p[-1] in ". " for p in resolved.parts[1:]):
        raise Denied(f"{path} is another name for a file on Windows.", "unresolved_path")
    return Access(kind, resolved.as_posix(), Path(os.path.normpath(asked)).as_posix())


def words(command: str) -> list[str]:
    """Split a command line as a POSIX shell would, but keep Windows' backslashes."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt":
        lexer.escape = ""
    if not (found := list(lexer)):
        raise ValueError("the command is empty")
    return found


def url_access(url: str) -> Access:
    """Give a URL's one spelling, without its query. The alias is how a lax server reads it."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https"):
        raise Denied("Only http and https URLs can be fetched.", "url_scheme")
    if "@" in parts.netloc:
        raise Denied("A URL may not hold a user name or password.", "url_userinfo")
    host = (parts.hostname or "").rstrip(".").encode("idna").decode()
    if not _HOST.fullmatch(host):
        raise ValueError("the URL has no valid host")
    if (target := plain_url(url)) is None:
        raise ValueError("the URL has no valid port")
    alias, disguised = lax_url(target)
    if disguised:
        raise Denied("The URL's path holds a disguised '..'.", "unresolved_path")
    return Access("Url", target, alias)
