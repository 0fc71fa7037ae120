"""An agent file: YAML front matter, and a body that is the child's instructions."""

import os
import re
import stat
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import yaml

from dispatcher.base.output import OutputSchema
from dispatcher.base.schema_text import parse_schema
from shp_trace.core.errors import InputError

MAX_BYTES = 262_144
MAX_DESCRIPTION_CHARS = 1024

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ._-]{0,63}")
_FILE = re.compile(r"(\s*)---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:""", re.MULTILINE)
_TOOL_KEYS = ("allowed-tools", "tools")
_DENY_KEYS = ("disallowedTools", "disallowed-tools")
_KEYS = {"name", "description", "model", "models", "thinking", "output_schema"}
_KEYS |= {*_TOOL_KEYS, *_DENY_KEYS}
# Whoever wrote one of these for Claude Code counts on it, so the result says that it was not used.
_UNUSED_KEYS = ("hooks", "mcpServers", "permissionMode", "maxTurns", "skills", "isolation")
_LISTED = re.compile(r"""[^\s,\[\]'"(]*\([^()]*\)|[^\s,\[\]'"]+""")
_SCOPED = re.compile(r"(Bash|Agent|Task)\(\s*(\S.*?)\s*\)")


@dataclass(frozen=True)
class Definition:
    """What an agent file says. `tools` and `models` are None where it does not restrict them."""

    path: Path
    hash: str
    name: str
    description: str
    body: str
    tools: frozenset[str] | None = None
    disallowed_tools: frozenset[str] = frozenset()
    model: str | None = None
    models: frozenset[str] | None = None
    thinking: int | None = None
    output_schema: OutputSchema | None = field(default=None, compare=False)
    commands: tuple[str, ...] = ()
    """The patterns of its `Bash(…)` tools. With any, it may run no other command."""
    agents: tuple[str, ...] = ()
    """The same for the ids in its `Agent(…)` tools."""
    unused_keys: tuple[str, ...] = ()


def load_definition(path: str | os.PathLike[str], root: Path | None = None) -> Definition:
    """Read an agent file that, with links resolved, lies under `root` or else its own folder."""
    given = os.fspath(path)
    try:
        status = os.stat(given)  # noqa: PTH116 - on every dispatch, and twice as fast.
        real = _place(given, os.getcwd(), root, status.st_dev, status.st_ino, status.st_ctime_ns)  # noqa: PTH109
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{given} is not a file. Give the path of an agent file.")
        with real.open("rb") as file:
            content = file.read(min(status.st_size, MAX_BYTES) + 1)
    except OSError as error:
        raise InputError(f"{given}: cannot read the agent file: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{given}: an agent file may hold {MAX_BYTES:,} bytes.")
    return _parse(real, content)


@lru_cache(maxsize=256)
def _place(given: str, folder: str, root: Path | None, *identity: int) -> Path:
    """Resolving links is slow. A name that now leads to another file has another identity."""
    named = Path(folder, given)
    real, within = named.resolve(), (root or named.parent).resolve()
    if not real.is_relative_to(within):
        raise InputError(f"{given} leads to {real}, which is outside its root {within}.")
    return real


@lru_cache(maxsize=256)
def _parse(path: Path, content: bytes) -> Definition:
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save the agent file as UTF-8.") from None
    if not (parts := _FILE.match(text)):
        raise InputError(f"{path}:1: an agent file starts with front matter between two --- lines.")
    front = _FrontMatter(path, parts[2], first_line=parts[1].count("\n") + 2)
    name, model = front.text("name"), front.text("model")
    if not _NAME.fullmatch(name):
        raise front.error("name", "is required: up to 64 letters, digits, spaces and ._-")
    if not (description := front.text("description")):
        raise front.error("description", "is required")
    thinking = front.text("thinking").lower()
    if not re.fullmatch("(false|[1-9][0-9]{0,8})?", thinking):
        raise front.error("thinking", "must be false or a number of tokens")
    tools = front.names(*_TOOL_KEYS)
    agents = ",".join(_scopes(tools, "Agent", "Task"))
    return Definition(
        path=path,
        hash=sha256(content).hexdigest(),
        name=name,
        description=description[:MAX_DESCRIPTION_CHARS],
        body=parts[3].strip(),
        tools=tools and frozenset(tool.partition("(")[0] for tool in tools),
        disallowed_tools=front.names(*_DENY_KEYS) or frozenset(),
        model=None if model in ("", "inherit") else model,
        models=front.names("models"),
        thinking=int(thinking.replace("false", "0")) if thinking else None,
        output_schema=front.schema("output_schema"),
        commands=_scopes(tools, "Bash"),
        agents=tuple(agents.replace(",", " ").split()),
        unused_keys=tuple(filter(front.has, _UNUSED_KEYS)),
    )


def _scopes(tools: frozenset[str] | None, *names: str) -> tuple[str, ...]:
    """Give what stands in brackets after a tool, unless the tool is also listed bare."""
    if not tools or tools & set(names):
        return ()
    return tuple(sorted(m[2] for m in map(_SCOPED.fullmatch, tools) if m and m[1] in names))


class _FrontMatter:
    """Reads each entry alone, since real descriptions hold colons that YAML would reject."""

    def __init__(self, path: Path, text: str, first_line: int) -> None:
        self._path = path
        self._lines: dict[str, int] = {}
        self._texts: dict[str, str] = {}
        entries = list(_ENTRY.finditer(text))
        line, counted = first_line, 0
        for entry, end in zip(entries, [*(e.start() for e in entries[1:]), None], strict=False):
            key = entry[1]
            line, counted = line + text.count("\n", counted, entry.start()), entry.start()
            self._lines[key] = line
            if key in _KEYS and key in self._texts:
                raise self.error(key, "is given twice")
            # Ignoring such a line would give the child every tool of its parent's.
            if key not in _KEYS and re.fullmatch("(dis)?(allowed.?)?tools?", key.lower()):
                raise self.error(key, "is not a key; write tools or disallowedTools")
            if key not in _KEYS and re.fullmatch("output.?schema", key.lower()):
                raise self.error(key, "is not a key; write output_schema")
            self._texts[key] = text[entry.end() : end]

    def error(self, key: str, fault: str) -> InputError:
        return InputError(f"{self._path}:{self._lines.get(key, 1)}: `{key}` {fault}.")

    def has(self, key: str) -> bool:
        return key in self._texts

    def schema(self, key: str) -> OutputSchema | None:
        try:
            return OutputSchema(parse_schema(self._texts[key])) if self.has(key) else None
        except InputError as error:
            raise InputError(f"{self._path}:{self._lines[key]}: {error}") from None

    def text(self, key: str) -> str:
        raw = self._texts.get(key, "")
        value = self._value(key)
        if not isinstance(value, str) or (key == "description" and raw.strip()[:1] not in "'\"|>"):
            value = " ".join(raw.split())
        return value.strip()

    def names(self, *keys: str) -> frozenset[str] | None:
        if not (key := next((key for key in keys if key in self._texts), None)):
            return None
        value = self._value(key)
        if value == "":
            raise self.error(key, "is empty. Write [] for none, or leave the line out to inherit")
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise self.error(key, "must be a list of names")
        found = frozenset(_LISTED.findall(", ".join(items)))
        if any("(" in n and not (key in _TOOL_KEYS and _SCOPED.fullmatch(n)) for n in found):
            but = ", but for Bash(…) and Agent(…)" if key in _TOOL_KEYS else ""
            raise self.error(key, f"takes names only{but}. Put other rules in a policy")
        return found

    def _value(self, key: str) -> Any:
        raw = self._texts.get(key, "")
        try:
            # BaseLoader gives only text, lists and maps, so `no` and `007` stay as written.
            return yaml.load(f"key: {raw}", yaml.BaseLoader)["key"]
        except (yaml.YAMLError, RecursionError):
            return raw
