"""Gathers a rollout's tool calls, with what they touched and how they ended."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from shp_trace.core.accesses import Access, accesses_of
from shp_trace.core.resources import path_in
from shp_trace.readers.codex.lines import Item, Payload
from shp_trace.readers.decoding import text_at, value_of
from shp_trace.readers.protocol import Place, Sink, ToolUse
from shp_trace.readers.refusals import Denials, deny

_SCRIPT = "exec"
_SHELLS = (_SCRIPT, "exec_command", "shell", "shell_command", "local_shell", "write_stdin")
_DENIALS = Denials(
    r'(?:Script error:\n)?(?:\w+ failed[^\n]*?Rejected\(\\*"|execution error: Rejected\(")?',
    approval_unavailable=r"approval request failed|approval policy is \w+; reject"
    r"|patch rejected: |[^\n]{0,2000}` rejected: approval required",
    user_rejected=r"(?:exec command |patch )?rejected by user|user (?:rejected|cancelled) MCP"
    r"|This action was rejected due to",
    permission_rule=r"`(?s:.{0,10000}?)` rejected: ",
    hook=r"(?:Command|Tool call) blocked by PreToolUse hook",
    tool_not_granted=r"unsupported (?:custom tool )?call: ",
)
_EXIT = re.compile(
    r'\A(?:[^\n]*\n){0,2}?(?:Exit code: |Process exited with code )(-?\d+)|"exit_code":\s*(-?\d+)'
)
_BLOCKED = re.compile(r"Read-only file system|Operation not permitted|failed in sandbox")


class Tools:
    def __init__(self, out: Sink) -> None:
        self.uses: dict[str, tuple[Place, ToolUse]] = {}
        self.folder: str | None = None
        self.sandboxed = True
        self._content, self._accesses = out.wants("content"), out.wants("accesses")
        self._script: ToolUse | None = None

    def call(self, said: Payload, place: Place) -> None:
        if not (id := said.call_id):
            return
        name = said.name if isinstance(said.name, str) else (said.type or "").removesuffix("_call")
        if isinstance(said.namespace, str) and said.namespace.startswith("mcp__"):
            name = f"{said.namespace.rstrip('_')}__{name.lstrip('_')}"
        known = self.uses.get(id)
        if known and known[1].end:  # Some servers use an id again.
            self.uses[f"{id}:{len(self.uses)}"] = known
        use = ToolUse(id, "", name, id, copy_key=id)
        self.uses[id] = place, use
        if name == _SCRIPT:
            self._script = use
        if self._content or self._accesses:
            given = value_of(said.arguments) or value_of(said.input) or value_of(said.action)
            use.arguments = _as_text(given) if self._content else None
            if self._accesses:
                use.accesses = accesses_of("codex", name, given, self.folder)

    def item(self, item: Item) -> None:
        """Take a command, a patch or an MCP call. Those of a script have ids of their own."""
        known = self.uses.get(item.id) if isinstance(item.id, str) else None
        use = known[1] if known else self._script
        if use is None or item.source == "user_shell":
            return
        if item.status == "declined" and not use.code:
            deny(use, "user_rejected", "Codex")
        elif item.status == "failed" and not use.code:
            use.failed = True
        if self._accesses and (touched := list(self._touched(item))):
            _add(use, touched)

    def output(self, said: Payload, place: Place) -> None:
        known = self.uses.get(said.call_id or "")
        if known is None:
            return
        use, texts = known[1], _texts(value_of(said.output))
        use.end = place
        if self._content:
            use.result = "".join(texts)
        script_failed = use.tool == _SCRIPT and texts[0].startswith("Script failed")
        # Only the last text of a script that failed is Codex's own.
        error = texts[-1] if script_failed or use.tool != _SCRIPT else ""
        failures = [text for text in texts if use.tool in _SHELLS and _exited_badly(text)]
        code = _DENIALS.code_of(error)
        if not code and self.sandboxed and any(map(_BLOCKED.search, failures)):
            code = "sandbox"
        if code:
            partly = use.tool == _SCRIPT and len(texts) > 2
            deny(use, code, "Codex")
            use.executed = None if partly else use.executed
        elif not use.code:
            use.executed, use.failed = True, bool(use.failed or failures or script_failed)

    def _touched(self, item: Item) -> Iterator[Access]:
        if item.type == "McpToolCall":
            yield Access("mcp", f"{item.server}/{item.tool}")
        elif item.type == "FileChange":
            changes = value_of(item.changes)
            for path, change in changes.items() if isinstance(changes, dict) else ():
                for each in filter(None, (path, text_at(change, "move_path"))):
                    yield Access("write", path_in(self.folder, each))
        else:
            folder = _folder(item.cwd) or self.folder
            yield from accesses_of("codex", "shell", {"command": value_of(item.command)}, folder)
            steps = value_of(item.parsed_cmd)
            for step in steps if isinstance(steps, list) else ():
                if text_at(step, "type") == "read" and (path := text_at(step, "path")):
                    yield Access("read", path_in(folder, path))


def _add(use: ToolUse, touched: list[Access]) -> None:
    """What happened stands in for one access that the script's code did not show."""
    had = list(use.accesses or ())
    new = [each for each in dict.fromkeys(touched) if each not in had]
    if touched[0] in new:
        with suppress(ValueError):
            had.remove(Access(touched[0].access))
    use.accesses = had + new


def _folder(cwd: Any) -> str | None:
    if not isinstance(cwd, str):
        return None
    path = re.sub(r"^file://(?:/(?=[A-Za-z]:))?", "", cwd)
    return cwd if path == cwd else unquote(path)


def _exited_badly(text: str) -> bool:
    is_json = text.startswith("{")
    found = _EXIT.search(text) if is_json else _EXIT.match(text)
    return bool(found and (found[1] or found[2]) != "0") or text.startswith("failed in sandbox")


def _texts(output: Any) -> list[str]:
    if isinstance(output, list):
        return [text_at(part, "text") or "" for part in output] or [""]
    return [text_at(output, "content") or text_at(output) or ""]


def _as_text(given: Any) -> str:
    return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
